// Keys and atomics as OpenSHMEM uses them.
#include "harness/case.h"

namespace
{

int compare(const Node &node, const Remote &a, const Remote &b)
{
    const ucp_rkey_compare_params_t params{};
    int result = 99;
    CHECK_OK(ucp_rkey_compare(node.worker, a.rkey, b.rkey, &params, &result));
    return (result > 0) - (result < 0);
}

} // namespace

// Each region is unpacked twice, from the peer and from this worker, and all have one layout.
CASE(key_comparison_is_a_total_order, Options().on(BASELINE))
{
    Endpoint &self = rank.connect(rank.address());
    static char heap[4 * KIB];
    std::deque<Region> regions;
    std::deque<Remote> keys;
    for (unsigned i = 0; i < 4; i++) {
        const std::string mine =
            regions.emplace_back(rank, heap, sizeof(heap), UCP_MEM_MAP_SYMMETRIC_RKEY).describe();
        const std::string theirs = rank.exchange(mine);
        keys.emplace_back(self, mine);
        keys.emplace_back(self, mine);
        keys.emplace_back(rank.peer(), theirs);
        keys.emplace_back(rank.peer(), theirs);
    }

    for (size_t a = 0; a < keys.size(); a++) {
        for (size_t b = 0; b < keys.size(); b++) {
            const int order = compare(rank, keys[a], keys[b]);
            CHECK((order == 0) == (a / 2 == b / 2));
            CHECK(compare(rank, keys[b], keys[a]) == -order);
            for (const Remote &third : keys) {
                CHECK(compare(rank, keys[b], third) != order ||
                      compare(rank, keys[a], third) == order);
            }
        }
    }
    keys.clear();
    Op().close(self).succeeds();
}

CASE(key_stands_for_its_equal, Options().on(PAIR))
{
    Endpoint &other = rank.connect(rank.peer_address);
    const Region region(rank, Backing::ALLOCATED, 100);
    const std::string description = rank.exchange(region.describe());
    const Remote kept(rank.peer(), description);
    Remote dropped(other, description);
    CHECK(compare(rank, kept, dropped) == 0);

    const Buffer sent(100, 1);
    const ucp_request_param_t param{};
    CHECK_OK(wait_for(
        rank, ucp_put_nbx(other.handle, sent.bytes(), 100, kept.address, kept.rkey, &param)));
    Op().flush(other).succeeds();
    CHECK(compare(rank, kept, dropped) == 0);
    rank.barrier();
    region.check(1);
}

CASE(key_comparison_checks_its_input, Options().on(BASELINE).logs())
{
    const Region region(rank, Backing::REGISTERED, 8);
    const Remote key = rank.share(region);
    Node stranger;
    stranger.open();
    const ucp_rkey_compare_params_t plain{};
    const ucp_rkey_compare_params_t unknown{1};
    int result = 99;
    const auto is_refused = [&](ucs_status_t status) {
        CHECK_STATUS(status, UCS_ERR_INVALID_PARAM);
        check_contains(rank.take_log(), "ucp_rkey_compare: ");
    };

    is_refused(ucp_rkey_compare(stranger.worker, key.rkey, key.rkey, &plain, &result));
    is_refused(ucp_rkey_compare(rank.worker, key.rkey, nullptr, &plain, &result));
    is_refused(ucp_rkey_compare(rank.worker, key.rkey, key.rkey, &unknown, &result));
    is_refused(ucp_rkey_compare(rank.worker, key.rkey, key.rkey, &plain, nullptr));
    CHECK_EQ(result, 99);
}

// Before there is a lane they have to queue, and still no request may come back to be freed.
CASE(atomic_posts_return_no_request_while_connecting, Options().on(PAIR).from(Start::MET))
{
    const uint64_t count = rank.repeats(400);
    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, 8);
        region.store<uint64_t>(0, 0);
        const Remote remote = rank.share(region);
        ucp_request_param_t param{};
        param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = ucp_dt_make_contig(8);
        for (uint64_t operand = 1; operand <= count; operand++) {
            CHECK(ucp_atomic_op_nbx(rank.peer().handle, UCP_ATOMIC_OP_ADD, &operand, 1,
                                    remote.address, remote.rkey, &param) == nullptr);
        }
        Op().flush(rank).succeeds();
        rank.barrier();
        CHECK_EQ(region.load<uint64_t>(0), count * (count + 1) / 2);
    }
}
