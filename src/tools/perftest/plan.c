#include "plan.h"

#include <tools/error.h>

#include <endian.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

/* Default counts move about this much data, within the bounds below. */
#define AUTO_BYTES          (UINT64_C(2) << 30)
#define AUTO_MIN_ITERATIONS 10
#define AUTO_MAX_SERIAL     100000 /* each waits for a round trip */
#define AUTO_MAX_STREAMED   1000000
#define AUTO_MAX_KERNELS    1000 /* two kernels on one GPU wait out each other's time slices */
#define AUTO_MAX_WARMUP     10000

/* The order of perf_packed_plan_t.scalars. A change needs a new control protocol version. */
static const size_t scalar_offsets[PERF_PLAN_NUM_SCALARS] = {
    offsetof(perf_plan_t, min_size),   offsetof(perf_plan_t, max_size),
    offsetof(perf_plan_t, factor),     offsetof(perf_plan_t, iterations),
    offsetof(perf_plan_t, warmup),     offsetof(perf_plan_t, outstanding),
    offsetof(perf_plan_t, verify),     offsetof(perf_plan_t, error_handling),
    offsetof(perf_plan_t, num_pieces),
};

static const struct {
    size_t offset;
    uint64_t fallback;
} extras[PERF_PLAN_NUM_EXTRAS] = {
    {offsetof(perf_plan_t, threads), 1},
    {offsetof(perf_plan_t, sleeps), 0},
    {offsetof(perf_plan_t, header_size), 0},
    {offsetof(perf_plan_t, protocol), PERF_PROTOCOL_AUTO},
    {offsetof(perf_plan_t, from), PERF_MEMORY_HOST},
    {offsetof(perf_plan_t, to), PERF_MEMORY_HOST},
    {offsetof(perf_plan_t, queued), 0},
};

const char *const perf_protocol_names[PERF_NUM_PROTOCOLS] = {"auto", "eager", "rndv"};
const char *const perf_wait_names[2] = {"poll", "sleep"};

static bool check_range(const char *what, uint64_t value, uint64_t min, uint64_t max)
{
    return (value >= min && value <= max) ||
           tool_fail("%s must be from %" PRIu64 " to %" PRIu64 ", not %" PRIu64, what, min, max,
                     value);
}

static bool check_count(const char *what, uint64_t value, uint64_t min)
{
    return value == PERF_AUTO || check_range(what, value, min, PERF_MAX_ITERATIONS);
}

static bool check_bounds(const perf_plan_t *plan)
{
    bool may_be_empty = plan->min_size == plan->max_size && !perf_test_is_one_sided(plan->test) &&
                        !perf_test_is_byte_stream(plan->test);

    return check_range("the size", plan->min_size, may_be_empty ? 0 : 1, PERF_MAX_SIZE) &&
           check_range("the sweep's last size", plan->max_size, plan->min_size, PERF_MAX_SIZE) &&
           check_range("the sweep's factor", plan->factor, 2, PERF_MAX_FACTOR) &&
           check_count("the number of iterations", plan->iterations, 1) &&
           check_count("the number of warm-up iterations", plan->warmup, 0) &&
           check_range("the number of outstanding operations", plan->outstanding, 1,
                       plan->test->ping_pong ? 1 : PERF_MAX_OUTSTANDING) &&
           check_range("the verify flag", plan->verify, 0, 1) &&
           check_range("the error handling flag", plan->error_handling, 0, 1) &&
           check_range("the number of scatter-gather sizes", plan->num_pieces, 0,
                       PERF_MAX_PIECES) &&
           check_range("the number of threads", plan->threads, 1, PERF_MAX_THREADS) &&
           check_range("the wait mode", plan->sleeps, 0, 1) &&
           check_range("the header size", plan->header_size, 0, PERF_MAX_HEADER) &&
           check_range("the protocol", plan->protocol, 0, PERF_NUM_PROTOCOLS - 1) &&
           check_range("the sender's memory type", plan->from, 0, PERF_NUM_MEMORY_TYPES - 1) &&
           check_range("the receiver's memory type", plan->to, 0, PERF_NUM_MEMORY_TYPES - 1) &&
           check_range("the queue flag", plan->queued, 0, 1);
}

static bool check_gpu_modes(const perf_plan_t *plan)
{
    const perf_test_t *test = plan->test;

    if (perf_test_is_atomic(test) && perf_plan_uses_gpu(plan)) {
        return tool_fail("%s needs host memory, as all atomics do", test->name);
    }
    if (test->client_kernel == NULL) {
        return !plan->queued ||
               tool_fail("--queued is for a kernel's puts, not for %s", test->name);
    }
    if (plan->from == PERF_MEMORY_HOST || (test->ping_pong && plan->to == PERF_MEMORY_HOST)) {
        return tool_fail("%s needs GPU memory at the sender%s", test->name,
                         test->ping_pong ? " and at the receiver" : "");
    }
    return (plan->threads == 1 && !plan->sleeps) ||
           tool_fail("-T and -E sleep are not for %s: its threads are the kernel's", test->name);
}

static bool check_modes(const perf_plan_t *plan)
{
    const perf_test_t *test = plan->test;

    if (!perf_test_is_am(test) && (plan->header_size > 0 || plan->protocol != PERF_PROTOCOL_AUTO)) {
        return tool_fail("-H and --protocol are for active messages, not for %s", test->name);
    }
    if (plan->sleeps && plan->threads > 1) {
        return tool_fail("-E sleep needs one thread: any thread may take the event that another "
                         "sleeps for");
    }
    if (plan->sleeps && test->ping_pong && perf_test_is_one_sided(test)) {
        return tool_fail("%s cannot sleep: a put does not wake its target", test->name);
    }
    return true;
}

static bool check_pieces(const perf_plan_t *plan)
{
    uint64_t total = 0;

    for (uint64_t i = 0; i < plan->num_pieces; i++) {
        if (!check_range("a scatter-gather size", plan->pieces[i], 0, PERF_MAX_SIZE)) {
            return false;
        }
        total += plan->pieces[i];
    }
    return plan->num_pieces == 0 || (total == plan->min_size && total == plan->max_size) ||
           tool_fail("the scatter-gather sizes do not add up to the message size");
}

static bool check_size(const perf_plan_t *plan, uint64_t size)
{
    if (perf_test_is_atomic(plan->test) && size != sizeof(uint32_t) && size != sizeof(uint64_t)) {
        return tool_fail("%s needs a size of 4 or 8, not %" PRIu64, plan->test->name, size);
    }

    /* Half, because the other side may be on this machine too. */
    uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
    uint64_t buffers = 2 * perf_plan_num_buffers(plan) * plan->threads;
    size += plan->header_size;
    return buffers * size <= limit ||
           tool_fail("%" PRIu64 " buffers of %" PRIu64 " bytes would take over half of this "
                     "machine's memory; lower the size%s",
                     buffers, size, buffers > 2 ? ", -O or -T" : "");
}

bool perf_plan_check(const perf_plan_t *plan)
{
    if (!check_bounds(plan) || !check_modes(plan) || !check_gpu_modes(plan) ||
        !check_pieces(plan)) {
        return false;
    }

    uint64_t size = plan->min_size;
    do {
        if (!check_size(plan, size)) {
            return false;
        }
    } while (perf_plan_next_size(plan, &size));
    return true;
}

static size_t end_of_extra(size_t index)
{
    return PERF_PLAN_SHORT_LENGTH + (index + 1) * sizeof(uint64_t);
}

size_t perf_plan_pack(const perf_plan_t *plan, perf_packed_plan_t *packed)
{
    size_t length = PERF_PLAN_SHORT_LENGTH;

    *packed = (perf_packed_plan_t){0};
    snprintf(packed->test, sizeof(packed->test), "%s", plan->test->name);
    for (size_t i = 0; i < PERF_PLAN_NUM_SCALARS; i++) {
        packed->scalars[i] = htobe64(*(const uint64_t *)((const char *)plan + scalar_offsets[i]));
    }
    for (size_t i = 0; i < PERF_MAX_PIECES; i++) {
        packed->pieces[i] = htobe64(plan->pieces[i]);
    }
    for (size_t i = 0; i < PERF_PLAN_NUM_EXTRAS; i++) {
        uint64_t value = *(const uint64_t *)((const char *)plan + extras[i].offset);
        packed->extras[i] = htobe64(value);
        if (value != extras[i].fallback) {
            length =
                end_of_extra(i) <= PERF_PLAN_HOST_LENGTH ? PERF_PLAN_HOST_LENGTH : sizeof(*packed);
        }
    }
    return length;
}

bool perf_plan_unpack(const perf_packed_plan_t *packed, size_t length, perf_plan_t *plan)
{
    /* The name ends up in messages, so it must be harmless to print. */
    if (packed->test[PERF_PLAN_NAME_SIZE - 1] != '\0' ||
        packed->test[strspn(packed->test, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0') {
        return tool_fail("the test's name is malformed");
    }

    for (size_t i = 0; i < PERF_PLAN_NUM_SCALARS; i++) {
        *(uint64_t *)((char *)plan + scalar_offsets[i]) = be64toh(packed->scalars[i]);
    }
    for (size_t i = 0; i < PERF_MAX_PIECES; i++) {
        plan->pieces[i] = be64toh(packed->pieces[i]);
    }
    for (size_t i = 0; i < PERF_PLAN_NUM_EXTRAS; i++) {
        *(uint64_t *)((char *)plan + extras[i].offset) =
            end_of_extra(i) <= length ? be64toh(packed->extras[i]) : extras[i].fallback;
    }
    plan->test = perf_test_find(packed->test);
    return plan->test != NULL && perf_plan_check(plan);
}

bool perf_plan_next_size(const perf_plan_t *plan, uint64_t *size)
{
    if (*size == 0 || *size * plan->factor > plan->max_size) {
        return false;
    }
    *size *= plan->factor;
    return true;
}

perf_memory_type_t perf_plan_source_type(const perf_plan_t *plan, bool is_client)
{
    const bool sends = plan->test->ping_pong || is_client != plan->test->pulls;

    return (perf_memory_type_t)(sends ? plan->from : plan->to);
}

perf_memory_type_t perf_plan_sink_type(const perf_plan_t *plan, bool is_client)
{
    const bool receives = plan->test->ping_pong || is_client == plan->test->pulls;

    return (perf_memory_type_t)(receives ? plan->to : plan->from);
}

static uint64_t clamp(uint64_t value, uint64_t min, uint64_t max)
{
    if (value < min) {
        return min;
    }
    return value > max ? max : value;
}

uint64_t perf_plan_iterations(const perf_plan_t *plan, uint64_t size)
{
    if (plan->iterations != PERF_AUTO) {
        return plan->iterations;
    }

    uint64_t most = plan->outstanding > 1 ? AUTO_MAX_STREAMED : AUTO_MAX_SERIAL;
    if (plan->test->server_kernel != NULL) {
        most = AUTO_MAX_KERNELS;
    }
    return clamp(AUTO_BYTES / (size > 0 ? size : 1), AUTO_MIN_ITERATIONS, most);
}

uint64_t perf_plan_warmup(const perf_plan_t *plan, uint64_t size)
{
    if (plan->warmup != PERF_AUTO) {
        return plan->warmup;
    }
    return clamp(perf_plan_iterations(plan, size) / 10, 1, AUTO_MAX_WARMUP);
}
