/*
 * Atomics on counters at the start of the server's sinks. When results are checked, each slot of
 * the window has its own counter, so they do not depend on the order of the operations in flight.
 */
#include "payload.h"
#include "session.h"
#include "tests.h"

#include <tools/error.h>

#include <inttypes.h>

/* A value of the test's size, as the library reads and writes it. */
typedef union word {
    uint32_t u32;
    uint64_t u64;
} word_t;

typedef struct slot {
    word_t operand;
    word_t reply;
    uint64_t expected; /* the reply that is due */
    uint64_t counter;  /* slot N tracks what counter N holds once all is applied */
} slot_t;

static uint64_t load(const word_t *word, size_t size)
{
    return size == sizeof(uint32_t) ? word->u32 : word->u64;
}

static uint64_t store(word_t *word, size_t size, uint64_t value)
{
    if (size == sizeof(uint32_t)) {
        word->u32 = (uint32_t)value;
    } else {
        word->u64 = value;
    }
    return load(word, size);
}

static slot_t *reset_slots(const perf_session_t *session)
{
    slot_t *slots = session->scratch;

    _Static_assert(sizeof(slot_t) <= PERF_SCRATCH_PER_SLOT, "the slots must fit");
    for (size_t i = 0; i < session->plan->outstanding; i++) {
        slots[i] = (slot_t){0};
    }
    return slots;
}

/* Chooses the arguments of an iteration and works out its effect. */
static void prepare(const perf_session_t *session, slot_t *slots, size_t index, uint64_t iteration)
{
    const size_t size = session->buffers.size;
    slot_t *slot = &slots[index];
    uint64_t *counter = &slots[perf_buffer_index(&session->buffers, index)].counter;
    uint64_t value = store(&slot->operand, size, perf_payload_word(iteration, 0));

    slot->expected = *counter;
    if (session->plan->test->atomic_op == UCP_ATOMIC_OP_CSWAP) {
        /* The operand is compared, and the reply buffer brings the new value. */
        bool misses = session->plan->verify && iteration % 3 == 2;
        store(&slot->operand, size, misses ? ~*counter : *counter);
        store(&slot->reply, size, value);
        *counter = misses ? *counter : value;
        return;
    }

    bool adds = session->plan->test->atomic_op == UCP_ATOMIC_OP_ADD;
    word_t result;
    store(&slot->reply, size, ~*counter);
    *counter = store(&result, size, adds ? *counter + value : value);
}

static bool check_value(const char *what, uint64_t actual, uint64_t expected)
{
    return actual == expected || tool_fail("verification failed: %s 0x%" PRIx64 ", not 0x%" PRIx64,
                                           what, actual, expected);
}

static bool finish(perf_session_t *session, const slot_t *slots, size_t index, bool fetches)
{
    const slot_t *slot = &slots[index];

    return perf_wait(session, &session->window[index]) &&
           (!fetches || !session->plan->verify ||
            check_value("an atomic returned", load(&slot->reply, session->buffers.size),
                        slot->expected));
}

static bool stream(perf_session_t *session, uint64_t count, bool fetches)
{
    const uint64_t window = session->plan->outstanding;
    slot_t *slots = reset_slots(session);
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | (fetches ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0),
        .datatype = ucp_dt_make_contig(session->buffers.size),
    };
    size_t index = 0;

    for (uint64_t i = 0; i < count + window; i++) {
        if (i >= window && !finish(session, slots, index, fetches)) {
            return false;
        }
        if (i < count) {
            prepare(session, slots, index, i);
            param.reply_buffer = &slots[index].reply;
            ucs_status_ptr_t result = ucp_atomic_op_nbx(
                session->ep, session->plan->test->atomic_op, &slots[index].operand, 1,
                perf_remote(session, perf_sink(&session->buffers, index)), session->rkey, &param);
            if (!perf_track(session, &session->window[index], result, "start an atomic") ||
                !perf_mark(session)) {
                return false;
            }
        }
        index = perf_next_slot(session, index);
    }
    return perf_flush(session) && perf_signal(session);
}

bool perf_add_stream(perf_session_t *session, uint64_t count)
{
    return stream(session, count, false);
}

bool perf_fetch_stream(perf_session_t *session, uint64_t count)
{
    return stream(session, count, true);
}

/* Replays the client's choices to learn what the counters must hold. */
static bool check_counters(const perf_session_t *session, uint64_t count)
{
    const perf_buffers_t *buffers = &session->buffers;
    slot_t *slots = reset_slots(session);
    size_t index = 0;

    for (uint64_t i = 0; i < count; i++) {
        prepare(session, slots, index, i);
        index = perf_next_slot(session, index);
    }
    for (size_t i = 0; i < buffers->count; i++) {
        const word_t *counter = (const word_t *)perf_sink(buffers, i);
        if (!check_value("a counter ended at", load(counter, buffers->size), slots[i].counter)) {
            return false;
        }
    }
    return true;
}

bool perf_atomic_target(perf_session_t *session, uint64_t count)
{
    return perf_await_signal(session) && (!session->plan->verify || check_counters(session, count));
}
