// The checks on pieces, against a peer whose library does not keep to the rules.
#include "c_case.h"
#include "cluster.h"
#include "rail_shim.h"

#include <gtest/gtest.h>

namespace
{

constexpr size_t SIZE = 1024 * 1024;

// Returns false past the last forgery.
bool withstands(unsigned index)
{
    std::string memory(SIZE, 't');
    Cluster cluster("tcp");
    ucp_worker_h target = cluster.add_worker();
    const Link &link = cluster.link(target, cluster.add_worker());
    cluster.transfer(link, 8);

    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_PROT;
    params.address = memory.data();
    params.length = SIZE;
    params.prot = UCP_MEM_MAP_PROT_REMOTE_WRITE;
    ucp_mem_h region = nullptr;
    REQUIRE_EQ(ucp_mem_map(cluster.context, &params, &region), UCS_OK);

    rail_aim_t aim{link.ep, nullptr, nullptr};
    void *packed = nullptr;
    size_t length = 0;
    REQUIRE_EQ(ucp_rkey_pack(cluster.context, region, &packed, &length), UCS_OK);
    REQUIRE_EQ(ucp_ep_rkey_unpack(link.ep, packed, &aim.key), UCS_OK);
    ucp_rkey_buffer_release(packed);
    const std::string payload(SIZE, 's');
    aim.send = ucp_tag_send_nbx(link.ep, payload.data(), SIZE, 1, &NO_PARAM);
    REQUIRE(UCS_PTR_IS_PTR(aim.send));

    const char *name = "";
    const bool exists = rail_shim_forge(&aim, index, &name);
    EXPECT_EQ(memory.find_first_not_of('t'), std::string::npos) << name;

    ucp_request_free(aim.send);
    ucp_rkey_destroy(aim.key);
    REQUIRE_EQ(ucp_mem_unmap(cluster.context, region), UCS_OK);
    return exists;
}

} // namespace

CASE(Guards, AnInventedPieceIsRefusedOrEndsItsSender)
{
    for (unsigned index = 0;; ++index) {
        SCOPED_TRACE("forgery " + std::to_string(index));
        if (!withstands(index)) {
            break;
        }
    }
}
