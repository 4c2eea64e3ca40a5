/* What each program will do. Every put and get has a stretch of the target's region to itself. */
#include "program.h"

#include "network.h"

/* One operation may need this many entries, with the fences and gets around it. */
#define GROUP_MAX 5

/* Large enough to be spread over rails. */
#define HUGE_MIN (256 * UCS_KIB)
#define HUGE_MAX (2 * UCS_MIB)

const char *kind_name(kind_t kind)
{
    static const char *const names[] = {
        "tag send",
        "synchronous tag send",
        "active message",
        "stream send",
        "put",
        "get",
        "add",
        "fetch and add",
        "swap",
        "compare and swap",
        "fence",
        "flush",
        "worker flush",
        "tag receive",
        "active message's receive",
        "stream receive",
        "close",
    };

    return names[kind];
}

static size_t random_length(void)
{
    static const unsigned weights[] = {10, 7, 5, 1};
    static const size_t bounds[] = {1, 128, SMALL_PUT_MAX, 64 * UCS_KIB, 320 * UCS_KIB};
    unsigned class = random_weighted(weights);

    return random_between(bounds[class], bounds[class + 1]);
}

static uint64_t random_delay(void)
{
    if (!one_in(3)) {
        return 0;
    }
    return one_in(3) ? random_between(16 * UCS_MSEC, 512 * UCS_MSEC)
                     : random_between(UCS_USEC, 16 * UCS_MSEC);
}

static operation_t *append(program_t *program, kind_t kind, size_t length)
{
    operation_t *operation = &program->operations[program->count];
    const operation_t *previous = program->count != 0 ? operation - 1 : NULL;

    *operation = (operation_t){
        .index = program->count++,
        .kind = kind,
        .length = length,
        .pattern = pattern_choose(),
    };
    if (previous != NULL) {
        operation->fenced_count =
            previous->kind == KIND_FENCE ? previous->index : previous->fenced_count;
    }
    return operation;
}

static size_t take_stretch(program_t *program, size_t length)
{
    size_t offset = program->region_length;

    program->region_length += ucs_align_up(length, sizeof(uint64_t));
    return offset;
}

static void append_get_of(program_t *program, size_t offset, size_t length, const char *pattern)
{
    operation_t *get = append(program, KIND_GET, length);

    get->offset = offset;
    get->pattern = pattern;
}

/* A large put is sometimes read before or after, or announced by a flag, with fences between. */
static void append_put(program_t *program, size_t length)
{
    size_t offset = take_stretch(program, length);
    bool is_large = length > SMALL_PUT_MAX;
    operation_t *put;

    if (is_large && one_in(6)) {
        append_get_of(program, offset, length, NULL);
        append(program, KIND_FENCE, 0);
    }
    put = append(program, KIND_PUT, length);
    put->offset = offset;
    if (!is_large || one_in(2)) {
        return;
    }
    append(program, KIND_FENCE, 0);
    if (one_in(3)) {
        put->is_read_back = true;
        append_get_of(program, offset, length, put->pattern);
    } else {
        append(program, KIND_PUT, sizeof(uint64_t))->offset =
            take_stretch(program, sizeof(uint64_t));
    }
}

static void append_group(program_t *program, kind_t kind, size_t length, uint64_t *counter)
{
    operation_t *operation;

    if (kind == KIND_PUT) {
        append_put(program, length);
        return;
    }
    operation = append(program, kind, kind <= KIND_GET ? length : 0);
    if (kind == KIND_GET) {
        operation->offset = take_stretch(program, length);
    } else if (kind == KIND_STREAM) {
        operation->offset = program->stream_length;
        operation->pattern = program->stream_pattern + operation->offset;
        program->stream_length += length;
    } else if (is_atomic(kind)) {
        operation->before = *counter;
        operation->after = *counter += 1 + random_below(UINT32_MAX);
    }
}

static kind_t random_kind(bool needs_payload)
{
    static const unsigned weights[] = {
        [KIND_TAG] = 8,          [KIND_SYNC_TAG] = 2,     [KIND_AM] = 5,    [KIND_STREAM] = 4,
        [KIND_PUT] = 9,          [KIND_GET] = 4,          [KIND_ADD] = 3,   [KIND_FETCH_ADD] = 2,
        [KIND_SWAP] = 1,         [KIND_COMPARE_SWAP] = 1, [KIND_FENCE] = 2, [KIND_FLUSH] = 2,
        [KIND_WORKER_FLUSH] = 1,
    };

    return random_choice(weights, needs_payload ? KIND_GET + 1 : ucs_array_size(weights));
}

static void plan_timing(program_t *program, operation_t *first)
{
    first->delay = first->index == 0 ? random_below(UCS_MSEC) : random_delay();
    if (first->index != 0 && one_in(12)) {
        first->delay = random_between(400 * UCS_MSEC, 1600 * UCS_MSEC);
        first->seeks_switch = true;
    }
    first->computes = !first->seeks_switch && one_in(3);
    first->is_awaited = one_in(8);
    program->duration += first->delay;
    /* Half the receives are posted in advance, and the others find their message waiting. */
    first->receive_time = world.now + (one_in(2) ? 0 : program->duration + random_delay());
}

static void plan_operations(program_t *program)
{
    unsigned wanted = (unsigned)random_between(4, one_in(4) ? OPERATIONS_MAX - 2 * GROUP_MAX : 40);
    unsigned huge_left = one_in(6) ? 1 + random_below(5) : 0;
    uint64_t counter = 0;

    /* The first message connects, and brings the other side its endpoint if it has none. */
    plan_timing(program, append(program, KIND_AM, random_between(1, SMALL_PUT_MAX)));
    while (program->count < wanted) {
        bool is_huge = huge_left != 0 && one_in(wanted / 8 + 1);
        operation_t *first = &program->operations[program->count];

        huge_left -= is_huge;
        append_group(program, random_kind(is_huge),
                     is_huge ? random_between(HUGE_MIN, HUGE_MAX) : random_length(), &counter);
        plan_timing(program, first);
    }
    if (program->ending == ENDING_ORDERLY || one_in(2)) {
        append(program, KIND_FLUSH, 0)->is_awaited = true;
    }
}

void programs_plan(void)
{
    static const char *const ending_names[] = {"in order", "by a close", "by a forced close",
                                               "by a destroy", "by being killed"};
    static const unsigned ending_weights[] = {
        [ENDING_ORDERLY] = 30, [ENDING_CLOSE] = 3, [ENDING_FORCED_CLOSE] = 2,
        [ENDING_DESTROY] = 3,  [ENDING_KILL] = 2,
    };
    int without_address = one_in(4) ? (int)random_below(SIDES) : NO_SIDE;

    if (without_address != NO_SIDE && network.shut_in_side != NO_SIDE) {
        without_address = network.shut_in_side;
    }
    for (int side = 0; side < SIDES; side++) {
        program_t *program = &programs[side];

        *program = (program_t){
            .side = side,
            .other = &programs[!side],
            .stream_pattern = pattern_choose(),
            .region_length = sizeof(uint64_t),
            .ending = random_weighted(ending_weights),
            .ending_delay = random_delay(),
            .has_address = side != without_address,
            .has_error_callback = side != without_address && one_in(2),
        };
        plan_operations(program);
        program->sure_count = program->count;
        trace(side, "plans %u operations, ends %s, has %s address and %s error callback",
              program->count, ending_names[program->ending], program->has_address ? "the" : "no",
              program->has_error_callback ? "an" : "no");
    }
}

unsigned programs_operation_count(void)
{
    return programs[0].count + programs[1].count;
}

uint64_t programs_duration(void)
{
    return ucs_max(programs[0].duration, programs[1].duration);
}
