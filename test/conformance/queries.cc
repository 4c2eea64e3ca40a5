// What clients ask of the library, and what they parse in its answers.
#include "harness/case.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>

namespace
{

template <typename Handle> std::string printed(void (*print)(Handle, FILE *), Handle handle)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    print(handle, stream);
    fclose(stream);
    std::string copy(text, size);
    free(text);
    return copy;
}

uint64_t uid_in(std::string address)
{
    ucp_worker_address_attr_t attr{};
    attr.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID;
    CHECK_OK(ucp_worker_address_query(reinterpret_cast<ucp_address_t *>(address.data()), &attr));
    return attr.worker_uid;
}

} // namespace

CASE(query_library, Options().on(BASELINE).from(Start::CLOSED))
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    ucp_get_version(&major, &minor, &release);
    CHECK(major == 1 && minor == 22);
    check_contains(ucp_get_version_string(), "1.22");

    ucp_lib_attr_t attr{};
    attr.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL;
    CHECK_OK(ucp_lib_query(&attr));
    CHECK(attr.max_thread_level == UCS_THREAD_MODE_MULTI);
}

// Open MPI passes uninitialised bits.
CASE(query_unknown_worker_flags_are_ignored, Options().on(BASELINE))
{
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_FLAGS;
    params.flags = 0xdeadbeefcafe0000;
    ucp_worker_h worker = nullptr;
    CHECK_OK(ucp_worker_create(rank.context, &params, &worker));
    ucp_worker_destroy(worker);
}

CASE(query_resources_as_open_mpi_scans_them, Options())
{
    const std::string text = printed(ucp_context_print_info, rank.context);
    std::set<std::string> lanes;
    for (size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos;
         start = end + 1) {
        const std::string line = text.substr(start, end - start);
        char lane[32];
        char device[64];
        if (sscanf(line.c_str(), "# resource %*d : md %*d dev %*d flags -- %31[^/ \n]/%63[^/ \n]",
                   lane, device) == 2) {
            CHECK_BELOW(line.size(), 127);
            lanes.insert(lane);
        }
    }
    note(text);
    CHECK_EQ(lanes.count(rank.lane.active), 1);
}

CASE(query_addresses, Options())
{
    const std::string mine = rank.address();
    const std::string net_only = rank.address(UCP_WORKER_ADDRESS_FLAG_NET_ONLY);
    // MPICH has room for no more.
    CHECK_BELOW(mine.size(), 4096);
    CHECK(net_only.size() <= mine.size());
    CHECK_EQ(uid_in(net_only), uid_in(mine));
    CHECK_EQ(uid_in(rank.peer_address), rank.exchange(uid_in(mine)));
    CHECK((uid_in(rank.peer_address) != uid_in(mine)) == rank.lane.has(PAIR));
}

CASE(query_endpoint, Options())
{
    ucp_transport_entry_t entries[4] = {};
    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
    attr.transports.entries = entries;
    attr.transports.num_entries = std::size(entries);
    attr.transports.entry_size = sizeof(entries[0]);
    CHECK_OK(ucp_ep_query(rank.peer().handle, &attr));
    CHECK_EQ(attr.transports.num_entries, 1);
    check_contains(entries[0].transport_name, rank.lane.active);
    check_contains(printed(ucp_ep_print_info, rank.peer().handle), rank.lane.active);

    char cause[8] = "junk";
    CHECK_OK(laneway_ep_error(rank.peer().handle, cause, sizeof(cause)));
    CHECK_EQ(strlen(cause), 0);
}

CASE(query_carried_traffic_is_logged, Options().on(PAIR).set("LOG_LEVEL", "info").logs())
{
    rank.check_traffic();
    rank.finish();
    const std::string log = rank.take_log();
    check_contains(log, std::string(": ") + rank.lane.active + "/");
    check_contains(log, "carried 2 messages and 0 RMA operations");
}
