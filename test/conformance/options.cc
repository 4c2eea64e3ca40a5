// The API's rarer options: each is honoured, or refused with a line that says so.
#include "harness/case.h"
#include "harness/process.h"

#include <ucp/api/device/ucp_host.h>

#include <cstdio>
#include <cstdlib>
#include <unistd.h>

namespace
{

Options refusals()
{
    return Options().on(BASELINE).logs();
}

void check_unsupported(Rank &rank, ucs_status_t status, const char *words, Where where = Where())
{
    check_status(status, UCS_ERR_UNSUPPORTED, "the call", where);
    const std::string log = rank.take_log();
    check_contains(log, words, where);
    check_contains(log, "supported", where);
}

void check_unsupported(Rank &rank, ucs_status_ptr_t result, const char *words,
                       Where where = Where())
{
    check_unsupported(rank, UCS_PTR_STATUS(result), words, where);
}

ucs_status_t try_features(uint64_t features)
{
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = features;
    ucp_context_h context = nullptr;
    const ucs_status_t status = ucp_init(&params, nullptr, &context);
    if (status == UCS_OK) {
        ucp_cleanup(context);
    }
    return status;
}

ucs_status_t try_map(const Node &node, unsigned flags, uint64_t more_fields = 0)
{
    static char memory[64];
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS | more_fields;
    params.address = memory;
    params.length = sizeof(memory);
    params.flags = flags;
    params.memory_type = UCS_MEMORY_TYPE_CUDA;
    ucp_mem_h handle = nullptr;
    return ucp_mem_map(node.context, &params, &handle);
}

size_t locked_bytes()
{
    return std::stoul(status_field("/proc/self", "VmLck")) * KIB;
}

std::string memory_info(const Node &node, const char *spec)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    ucp_mem_print_info(spec, node.context, stream);
    fclose(stream);
    std::string copy(text, size);
    free(text);
    return copy;
}

ucs_status_t query_size(ucp_datatype_t type, const void *buffer, size_t count, size_t *size)
{
    ucp_datatype_attr_t attr{UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE | UCP_DATATYPE_ATTR_FIELD_BUFFER |
                                 UCP_DATATYPE_ATTR_FIELD_COUNT,
                             0, buffer, count};
    const ucs_status_t status = ucp_dt_query(type, &attr);
    *size = attr.packed_size;
    return status;
}

} // namespace

CASE(option_features, refusals().from(Start::CLOSED))
{
    // What NIXL asks for.
    CHECK_OK(try_features(UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 | UCP_FEATURE_AM |
                          UCP_FEATURE_WAKEUP | UCP_FEATURE_DEVICE));
    CHECK(rank.take_log().empty());
    check_unsupported(rank, try_features(UCP_FEATURE_TAG | UCP_FEATURE_EXPORTED_MEMH),
                      "UCP_FEATURE_EXPORTED_MEMH");
    CHECK_STATUS(try_features(UCP_FEATURE_TAG | UCS_BIT(40)), UCS_ERR_UNSUPPORTED);
    check_contains(rank.take_log(), "features 0x10000000000 are not known");
}

CASE(option_device_calls_refuse, refusals())
{
    const ucp_device_mem_list_params_t list{};
    const ucp_device_counter_params_t counter{};
    uint64_t word = 7;
    auto *local = reinterpret_cast<ucp_device_local_mem_list_h>(&word);
    auto *remote = reinterpret_cast<ucp_device_remote_mem_list_h>(&word);

    check_unsupported(rank, ucp_device_local_mem_list_create(&list, &local), "local_mem_list");
    check_unsupported(rank, ucp_device_remote_mem_list_create(&list, &remote), "remote_mem_list");
    CHECK(local == nullptr && remote == nullptr);
    ucp_device_mem_list_release(local);
    CHECK(rank.take_log().empty());
    CHECK_EQ(ucp_device_get_mem_list_length(remote), 0);
    check_contains(rank.take_log(), "ucp_device_get_mem_list_length: ");

    check_unsupported(rank, ucp_device_counter_init(rank.worker, &counter, &word), "counter_init");
    CHECK_EQ(ucp_device_counter_read(rank.worker, &counter, &word), 0);
    check_contains(rank.take_log(), "ucp_device_counter_read: ");
    CHECK_EQ(word, 7);

    ucp_context_attr_t attr{};
    attr.field_mask = UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE;
    check_unsupported(rank, ucp_context_query(rank.context, &attr), "device counters");
}

CASE(option_mappings_that_are_refused, refusals())
{
    check_unsupported(rank, try_map(rank, 0, UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER),
                      "exported");
    check_unsupported(rank, try_map(rank, 0, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE), "host memory");
    check_unsupported(rank, try_map(rank, UCP_MEM_MAP_LOCK), "UCP_MEM_MAP_LOCK");
    check_unsupported(rank, try_map(rank, UCS_BIT(20)), "0x100000");
    CHECK_STATUS(try_map(rank, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_LOCK | UCP_MEM_MAP_NONBLOCK),
                 UCS_ERR_INVALID_PARAM);
    check_contains(rank.take_log(), "contradicts");

    const Region region(rank, Backing::REGISTERED, 8);
    const ucp_memh_pack_params_t params{UCP_MEMH_PACK_PARAM_FIELD_FLAGS, UCP_MEMH_PACK_FLAG_EXPORT};
    void *key = nullptr;
    size_t size = 0;
    check_unsupported(rank, ucp_memh_pack(region.handle, &params, &key, &size), "EXPORT");
}

CASE(option_allocation_is_locked, Options().on(BASELINE))
{
    const size_t page = getpagesize();
    const size_t before = locked_bytes();
    Region region(rank, nullptr, page, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_LOCK);
    CHECK_EQ(locked_bytes(), before + page);
    region.unmap();
    CHECK_EQ(locked_bytes(), before);
}

CASE(option_operations_that_are_refused, refusals())
{
    const Region region(rank, Backing::REGISTERED, 8);
    const Remote remote = rank.share(region);
    ucp_ep_h ep = rank.peer().handle;
    uint64_t word = 0;
    size_t length = 0;
    ucp_request_param_t param{};
    const auto check_rma = [&](const char *words) {
        check_unsupported(rank, ucp_put_nbx(ep, &word, 1, remote.address, remote.rkey, &param),
                          words);
        check_unsupported(rank, ucp_get_nbx(ep, &word, 1, remote.address, remote.rkey, &param),
                          words);
    };
    const auto check_all = [&](const char *words) {
        check_rma(words);
        check_unsupported(rank, ucp_tag_send_nbx(ep, &word, 1, 1, &param), words);
        check_unsupported(rank, ucp_am_send_nbx(ep, 1, nullptr, 0, &word, 1, &param), words);
        check_unsupported(rank, ucp_stream_send_nbx(ep, &word, 1, &param), words);
        check_unsupported(rank, ucp_stream_recv_nbx(ep, &word, 1, &length, &param), words);
        check_unsupported(rank, ucp_tag_send_sync_nbx(ep, &word, 1, 1, &param), words);
        check_unsupported(rank, ucp_tag_recv_nbx(rank.worker, &word, 1, 1, EXACT, &param), words);
    };

    param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
    for (const ucp_datatype_t type : {ucp_dt_make_sgl(), ucp_datatype_t{UCP_DATATYPE_STRIDED}}) {
        param.datatype = type;
        check_all("datatype");
    }
    param.datatype = ucp_dt_make_iov();
    check_unsupported(rank, ucp_get_nbx(ep, nullptr, 0, remote.address, remote.rkey, &param),
                      "datatype");
    const ucp_generic_dt_ops_t never_called{};
    CHECK_OK(ucp_dt_create_generic(&never_called, nullptr, &param.datatype));
    check_rma("datatype");
    ucp_dt_destroy(param.datatype);

    param.op_attr_mask = UCP_OP_ATTR_FIELD_REMOTE_DATATYPE;
    param.remote_datatype = ucp_dt_make_sgl();
    check_rma("remote datatype");

    param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    param.datatype = ucp_dt_make_contig(8);
    param.memory_type = UCS_MEMORY_TYPE_CUDA;
    check_all("host memory");
    check_unsupported(
        rank,
        ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &word, 1, remote.address, remote.rkey, &param),
        "host memory");

    rank.check_traffic();
    region.check(BLANK);
}

CASE(option_vast_alignment_is_refused, refusals())
{
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
    params.am_alignment = 8 * KIB;
    ucp_worker_h worker = nullptr;
    CHECK_STATUS(ucp_worker_create(rank.context, &params, &worker), UCS_ERR_UNSUPPORTED);
    check_contains(rank.take_log(), "am_alignment");
}

CASE(option_file_of_another_kind_is_refused, refusals().from(Start::CLOSED))
{
    ucp_config_t *config = nullptr;
    CHECK_STATUS(ucp_config_read(nullptr, "/proc/self/cmdline", &config), UCS_ERR_INVALID_PARAM);
    check_contains(rank.take_log(), "error: /proc/self/cmdline:1: ");
}

CASE(query_memory_info, Options().on(BASELINE))
{
    check_contains(memory_info(rank, "32768"), "32768 bytes of host memory, shared");
    check_contains(memory_info(rank, "1m,host"), "1048576 bytes of host memory, shared");
    check_contains(memory_info(rank, "1m,cuda"), "only host memory is supported");
    check_contains(memory_info(rank, "lots"), "cannot allocate \"lots\": not a number");
    check_contains(memory_info(rank, ""), "give SIZE");
    check_contains(memory_info(rank, nullptr), "give SIZE");
}

CASE(query_memory_info_without_sharing,
     Options().on(BASELINE).from(Start::CLOSED).set("TLS", "tcp"))
{
    rank.open();
    check_contains(memory_info(rank, "4k"), "4096 bytes of host memory, private");
    rank.part();
}

CASE(query_datatype_sizes, refusals().from(Start::CLOSED))
{
    size_t size = 0;
    ucp_datatype_attr_t one{UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE, 0, nullptr, 99};
    CHECK_OK(ucp_dt_query(ucp_dt_make_contig(12), &one));
    CHECK_EQ(one.packed_size, 12);
    CHECK_OK(query_size(ucp_dt_make_contig(12), nullptr, 5, &size));
    CHECK_EQ(size, 60);
    CHECK_STATUS(query_size(ucp_dt_make_contig(12), nullptr, SIZE_MAX, &size),
                 UCS_ERR_INVALID_PARAM);

    const ucp_dt_iov_t iov[] = {{&size, 3}, {nullptr, 0}, {&size, 8}};
    CHECK_OK(query_size(ucp_dt_make_iov(), iov, 3, &size));
    CHECK_EQ(size, 11);
    CHECK_STATUS(ucp_dt_query(ucp_dt_make_iov(), &one), UCS_ERR_INVALID_PARAM);
    check_contains(rank.take_log(), "has no buffer");
    check_unsupported(rank, query_size(ucp_dt_make_sgl(), iov, 1, &size), "datatype");

    struct Packing {
        size_t size;
        unsigned finishes;
    } packing{};
    ucp_generic_dt_ops_t ops{};
    ops.start_pack = [](void *context, const void *buffer, size_t count) {
        static_cast<Packing *>(context)->size = *static_cast<const size_t *>(buffer) * count;
        return context;
    };
    ops.packed_size = [](void *state) { return static_cast<Packing *>(state)->size; };
    ops.finish = [](void *state) { static_cast<Packing *>(state)->finishes++; };
    ucp_datatype_t generic = 0;
    const size_t element = 7;
    CHECK_OK(ucp_dt_create_generic(&ops, &packing, &generic));
    CHECK_OK(query_size(generic, &element, 6, &size));
    CHECK(size == 42 && packing.finishes == 1);
    ucp_dt_destroy(generic);
}
