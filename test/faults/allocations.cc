// No allocation per message in the steady state.
#include "call_counts.h"
#include "harness/case.h"
#include "harness/mailbox.h"

namespace
{

constexpr ucp_tag_t TAG = 1;
constexpr unsigned ROUNDS = 300;

// A pool may still grow when timing gives it a new peak, but nothing may come with each round.
constexpr unsigned LATE_GROWTH = 5;

template <typename Round> void check_steady(Rank &rank, Round round, Where where = Where())
{
    // Setting up allocates, which shows that the counter sees the library.
    const unsigned long before_worker = allocation_calls();
    ucp_worker_h spare = nullptr;
    const ucp_worker_params_t params{};
    CHECK_OK(ucp_worker_create(rank.context, &params, &spare));
    CHECK(allocation_calls() > before_worker);
    ucp_worker_destroy(spare);

    unsigned long before = 0;
    for (int pass = 0; pass < 2; ++pass) {
        rank.barrier();
        before = allocation_calls();
        for (unsigned i = 0; i < ROUNDS; ++i) {
            round();
        }
        rank.barrier();
    }
    check_below(allocation_calls() - before, LATE_GROWTH, "the number of allocations", where);
}

void check_steady_tags(Rank &rank, size_t size, bool expected)
{
    note(std::to_string(size) + " bytes");
    const Buffer sent(size, 1);
    const Buffer received(size);
    check_steady(rank, [&] {
        Op send;
        Op recv;
        if (expected) {
            recv.recv(rank, received, TAG);
            send.send_sync(rank.peer(), sent, TAG);
        } else {
            send.send(rank.peer(), sent, TAG);
            rank.await_message(TAG);
            recv.recv(rank, received, TAG);
        }
        recv.receives(TAG, size);
        send.succeeds();
    });
    received.check(1);
}

constexpr size_t SIZES[] = {8, 3000, 30 * KIB, 300 * KIB};

} // namespace

CASE(steady_expected_messages, Options().on(FAULTS).set("RNDV_THRESH", "64K"))
{
    for (const size_t size : SIZES) {
        check_steady_tags(rank, size, true);
    }
}

CASE(steady_unexpected_messages, Options().on(FAULTS).set("RNDV_THRESH", "64K"))
{
    for (const size_t size : SIZES) {
        check_steady_tags(rank, size, false);
    }
}

CASE(steady_active_messages_and_streams, Options().on(FAULTS).set("RNDV_THRESH", "64K"))
{
    for (const size_t size : SIZES) {
        const Buffer sent(size, 1);
        const Buffer received(size);
        Mailbox mailbox(rank, 0);
        check_steady(rank, [&] {
            Op ops[2];
            ops[0].am_send(rank.peer(), 0, "header", sent);
            Op().am_recv(rank, mailbox.next().data, received).receives(0, size);
            ops[1].stream_send(rank.peer(), sent);
            Op().stream_recv(rank.peer(), received).receives(0, size);
            for (Op &op : ops) {
                op.succeeds();
            }
        });
        received.check(1);
    }
}

CASE(steady_rma, Options().on(FAULTS))
{
    for (const Backing backing : BOTH_BACKINGS) {
        note(name_of(backing));
        const Buffer local(100 * KIB);
        const Region region(rank, backing, local.size());
        const Remote remote = rank.share(region);
        uint64_t word = 1;
        uint64_t old = 0;
        check_steady(rank, [&] {
            Op ops[7];
            ops[0].put(remote, 0, local);
            CHECK_OK(ucp_worker_fence(rank.worker));
            ops[1].put(remote, 0, Data::of(word));
            ops[2].atomic(remote, 8, UCP_ATOMIC_OP_ADD, Data::of(word));
            ops[3].atomic(remote, 16, UCP_ATOMIC_OP_ADD, Data::of(word), &old);
            ops[4].flush(rank.peer()).succeeds();
            ops[5].get(remote, 0, local);
            ops[6].flush(rank);
            for (Op &op : ops) {
                op.succeeds();
            }
        });
    }
}
