// The oldest calls: atomics that wait for their result, and changing an endpoint.
#include "harness/case.h"

#include <cstring>

namespace
{

constexpr size_t OFFSET = 8;

template <typename Word> struct Calls {
    ucs_status_t (*add)(ucp_ep_h, Word, uint64_t, ucp_rkey_h);
    ucs_status_t (*fadd)(ucp_ep_h, Word, uint64_t, ucp_rkey_h, Word *);
    ucs_status_t (*swap)(ucp_ep_h, Word, uint64_t, ucp_rkey_h, Word *);
    ucs_status_t (*cswap)(ucp_ep_h, Word, Word, uint64_t, ucp_rkey_h, Word *);
};

template <typename Word> void check_atomics(Rank &rank, Backing backing, const Calls<Word> &calls)
{
    note(std::to_string(8 * sizeof(Word)) + " bits, " + name_of(backing));
    const auto first = static_cast<Word>(0xf0e1d2c3fffffffe);
    const auto second = static_cast<Word>(0x1122334455667788);
    const auto third = static_cast<Word>(0x99aabbccddeeff00);
    const Region region(rank, backing, 3 * OFFSET);
    region.store(OFFSET, first);
    const Remote remote = rank.share(region);
    ucp_ep_h ep = rank.peer().handle;
    const uint64_t address = remote.address + OFFSET;

    Word old[] = {0, 0};
    CHECK_OK(calls.add(ep, 5, address, remote.rkey));
    CHECK_OK(ucp_worker_fence(rank.worker));
    CHECK_OK(calls.fadd(ep, second, address, remote.rkey, old));
    CHECK_EQ(old[0], static_cast<Word>(first + 5));
    CHECK_OK(calls.swap(ep, second, address, remote.rkey, old));
    CHECK_EQ(old[0], static_cast<Word>(first + 5 + second));
    CHECK_OK(calls.cswap(ep, first, first, address, remote.rkey, old));
    CHECK_EQ(old[0], second);
    CHECK_OK(calls.cswap(ep, second, third, address, remote.rkey, old));
    CHECK(old[0] == second && old[1] == 0);

    CHECK_STATUS(calls.fadd(ep, 1, address + 1, remote.rkey, old), UCS_ERR_INVALID_ADDR);
    check_contains(rank.take_log(), "misaligned");
    rank.barrier();

    CHECK_EQ(region.load<Word>(OFFSET), third);
    fill_pattern(region.bytes + OFFSET, sizeof(Word), BLANK);
    region.check(BLANK);
}

void count_failure(void *count, ucp_ep_h, ucs_status_t status)
{
    check_user_thread();
    CHECK_STATUS(status, UCS_ERR_CONNECTION_RESET);
    ++*static_cast<unsigned *>(count);
}

ucs_status_t count_failures_in(const Endpoint &endpoint, unsigned *count)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_handler = {count_failure, count};
    return UCS_PTR_RAW_STATUS(ucp_ep_modify_nb(endpoint.handle, &params));
}

} // namespace

CASE(legacy_blocking_atomics, Options().logs())
{
    for (const Backing backing : BOTH_BACKINGS) {
        check_atomics<uint32_t>(
            rank, backing,
            {ucp_atomic_add32, ucp_atomic_fadd32, ucp_atomic_swap32, ucp_atomic_cswap32});
        check_atomics<uint64_t>(
            rank, backing,
            {ucp_atomic_add64, ucp_atomic_fadd64, ucp_atomic_swap64, ucp_atomic_cswap64});
    }
}

CASE(legacy_modify_name_and_user_data, Options().on(BASELINE).logs())
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_NAME | UCP_EP_PARAM_FIELD_USER_DATA;
    params.name = "renamed";
    params.user_data = &params;
    CHECK(ucp_ep_modify_nb(rank.peer().handle, &params) == nullptr);

    // A refusal changes nothing.
    params.name = "refused";
    params.user_data = nullptr;
    for (const uint64_t field :
         {UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
          UCP_EP_PARAM_FIELD_SOCK_ADDR, UCP_EP_PARAM_FIELD_FLAGS, UCP_EP_PARAM_FIELD_CONN_REQUEST,
          UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR}) {
        params.field_mask = UCP_EP_PARAM_FIELD_NAME | UCP_EP_PARAM_FIELD_USER_DATA | field;
        CHECK_STATUS(UCS_PTR_RAW_STATUS(ucp_ep_modify_nb(rank.peer().handle, &params)),
                     UCS_ERR_UNSUPPORTED);
        check_contains(rank.take_log(), "can change");
    }

    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_USER_DATA;
    CHECK_OK(ucp_ep_query(rank.peer().handle, &attr));
    CHECK(strcmp(attr.name, "renamed") == 0 && attr.user_data == &params);
}

CASE(legacy_modify_error_handler, Options().on(BASELINE).logs())
{
    Endpoint &replaced = rank.connect(rank.peer_address);
    Endpoint &added = rank.connect(rank.peer_address, Errors::UNHANDLED);
    unsigned failures[] = {0, 0};
    replaced.check_lane(rank.lane);
    if (rank.is(0)) {
        CHECK_OK(count_failures_in(replaced, &failures[0]));
        CHECK_OK(count_failures_in(added, &failures[1]));
    }
    rank.barrier();
    if (rank.is(0)) {
        rank.progress_until([&] { return failures[0] != 0 && failures[1] != 0; });
        CHECK_STATUS(count_failures_in(added, &failures[1]), UCS_ERR_CONNECTION_RESET);
        rank.check_traffic();
        CHECK(failures[0] == 1 && failures[1] == 1 && replaced.failures == 0);
    }
    Op().close(replaced, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    Op().close(added, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    if (rank.is(1)) {
        rank.check_traffic();
    }
}

// A server that is handed an endpoint may find that its client has already gone.
CASE(legacy_modify_after_the_failure, Options().on(BASELINE).logs())
{
    Endpoint &late = rank.connect(rank.peer_address, Errors::UNHANDLED);
    late.check_lane(rank.lane);
    rank.barrier();
    rank.part();
    if (rank.is(1)) {
        return;
    }
    rank.progress_until([&] { return laneway_ep_error(late.handle, nullptr, 0) != UCS_OK; });
    unsigned failures = 0;
    CHECK_OK(count_failures_in(late, &failures));
    CHECK_EQ(failures, 0);
    rank.progress_until([&] { return failures != 0; });
    rank.progress_for(5ms);
    CHECK_EQ(failures, 1);
}
