// Contiguous, IOV and generic datatypes, in every pairing.
#include "harness/case.h"
#include "harness/payload.h"

#include <algorithm>
#include <cstring>
#include <memory>

namespace
{

constexpr ucp_tag_t TAG = 7;

// Moves `sent` from rank 0 into `received` on rank 1, whose receive must end with `status`.
void transfer(Rank &rank, Payload &sent, Payload &received, bool expected, ucs_status_t status)
{
    Op send;
    Op recv;
    if (rank.is(1) && expected) {
        recv.recv(rank, received.data(), TAG);
    }
    rank.barrier();
    if (rank.is(0)) {
        send.send(rank.peer(), sent.data(), TAG);
    }
    if (rank.is(1)) {
        if (!expected) {
            rank.await_message(TAG);
            recv.recv(rank, received.data(), TAG);
        }
        recv.fails(status);
        received.check_intact();
    }
    if (rank.is(0)) {
        send.succeeds();
        sent.check_intact();
    }
}

void transfer_to_every_layout(Rank &rank, const Layout &from)
{
    for (const size_t size : rank.sizes()) {
        const std::unique_ptr<Payload> sent = from.make(size, size);
        for (const Layout &to : {CONTIGUOUS, IOV, GENERIC}) {
            for (const bool expected : {true, false}) {
                note(std::to_string(size) + " bytes to " + to.name +
                     (expected ? ", expected" : ", unexpected"));
                const std::unique_ptr<Payload> received = to.make(size, BLANK);
                transfer(rank, *sent, *received, expected, UCS_OK);
                if (rank.is(1)) {
                    received->check(size);
                }
                if (size > 0) {
                    transfer(rank, *sent, *to.make(size / 2, BLANK), expected,
                             UCS_ERR_MESSAGE_TRUNCATED);
                }
            }
        }
    }
}

void transfer_whole_elements(Rank &rank)
{
    constexpr size_t ELEMENT = 12;
    for (size_t size : rank.sizes()) {
        size += (ELEMENT - size % ELEMENT) % ELEMENT;
        for (const bool expected : {true, false}) {
            note(std::to_string(size) + (expected ? " bytes, expected" : " bytes, unexpected"));
            Generic sent(size, size, ELEMENT);
            Generic received(size, BLANK, ELEMENT);
            transfer(rank, sent, received, expected, UCS_OK);
            if (rank.is(1)) {
                received.check(size);
            }
        }
    }
}

} // namespace

CASE(datatype_from_contiguous, Options())
{
    transfer_to_every_layout(rank, CONTIGUOUS);
}

CASE(datatype_from_iov, Options())
{
    transfer_to_every_layout(rank, IOV);
}

CASE(datatype_from_generic, Options())
{
    transfer_to_every_layout(rank, GENERIC);
}

CASE(datatype_keeps_the_boundaries_of_packs, Options())
{
    transfer_whole_elements(rank);
}

CASE(datatype_keeps_the_boundaries_without_rendezvous, Options().set("RNDV_THRESH", "inf"))
{
    transfer_whole_elements(rank);
}

CASE(datatype_unpack_error_fails_only_the_receive, Options())
{
    for (const size_t size : {size_t{8}, 20 * KIB, LARGE}) {
        Generic sent(size, 1);
        Generic received(size, BLANK);
        received.unpack_status = UCS_ERR_IO_ERROR;
        transfer(rank, sent, received, true, UCS_ERR_IO_ERROR);
    }
    rank.check_traffic();
}

CASE(datatype_cancel_finishes_what_it_started, Options())
{
    Generic received(100, BLANK);
    Op recv;
    recv.recv(rank, received.data(), TAG).cancel();
    recv.fails(UCS_ERR_CANCELED);
    received.check_intact();
}

CASE(datatype_destroy_accepts_plain_types, Options())
{
    ucp_dt_destroy(ucp_dt_make_contig(4));
    ucp_dt_destroy(ucp_dt_make_iov());
    rank.check_traffic();
}

// Each rank sleeps in turn while the other works, so the library's own thread has every chance to
// pack, unpack or call back.
CASE(datatype_callbacks_wait_for_the_sleeper, Options().on(PAIR))
{
    for (const size_t size : {size_t{12}, 24 * KIB, 3 * MIB}) {
        Generic payload(size, rank.is(0) ? size : BLANK, 12);
        Op op;
        if (rank.is(1)) {
            op.recv(rank, payload.data(), TAG);
            rank.signal();
            rank.await_signal();
            CHECK(!op.done());
            CHECK_EQ(payload.unpacked, 0);
            rank.progress_for(20ms);
            rank.signal();
            op.receives(TAG, size);
            payload.check(size);
        } else {
            rank.await_signal();
            op.send_sync(rank.peer(), payload.data(), TAG);
            rank.progress_for(20ms);
            const bool was_done = op.done();
            rank.signal();
            rank.await_signal();
            CHECK(op.done() == was_done);
            op.succeeds();
            payload.check_intact();
        }
        rank.barrier();
    }
}
