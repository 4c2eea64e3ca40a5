/*
 * The frame and handshake targets. An input is a scene's options, and then steps: the two workers
 * write genuine traffic, which the steps delay, cut, alter and add to. The frame target connects
 * first; the other begins before any HELLO, and so also meets sidelines and moves between lanes.
 */
#include "scene.h"

#include <ucp/core/ep.h>
#include <ucp/rma/region.h>
#include <ucp/wireup/line.h>

#include <string.h>

#define STEPS_MAX 48

/* After the scene's options: the second side is not given the first one's address at the start. */
#define ONE_WAY 0x10

/* After each, what it reads from the input. The top bit of a step's byte is the side. */
enum {
    STEP_SETTLE,
    STEP_OPERATION, /* kind, size */
    STEP_DELIVER,   /* end, size (0 for all) */
    STEP_ROUND,
    STEP_WAIT,   /* ticks, and whether lanes work */
    STEP_RESET,  /* end */
    STEP_ALTER,  /* end, offset of 2 bytes, width, word */
    STEP_FORGE,  /* type, endpoint, size, and the header's words */
    STEP_FRAME,  /* end, and then the same */
    STEP_NOTE,   /* end, type, lane, ticket, three words */
    STEP_REPLAY, /* end */
    STEP_COUNT,
    SECOND_SIDE = 0x80
};

/* How a word is written, so that a small change makes one that means something. */
enum {
    WORD_BYTE,
    WORD_SIZE,
    WORD_REQUEST, /* the generation and the index of an id, in one byte */
    WORD_KNOWN,   /* which of the scene's values, and a signed byte to add */
    WORD_HALVES,  /* two sizes */
    WORD_STATUS,  /* a size, and an error */
    WORD_ANY,
    WORD_KIND_COUNT
};

enum {
    KNOWN_REGION_ID = 0,
    KNOWN_REGION_START,
    KNOWN_REGION_END
};

static uint64_t known_value(unsigned which)
{
    const ucp_window_t *writable = &scene.regions[REGION_WRITABLE].handle->window;
    const ucp_window_t *read_only = &scene.regions[REGION_READ_ONLY].handle->window;
    const uint64_t values[] = {
        [KNOWN_REGION_ID] = writable->id,
        [KNOWN_REGION_START] = writable->address,
        [KNOWN_REGION_END] = writable->address + scene.region_size,
        read_only->id,
        read_only->address,
        scene.region_size,
        ucp_worker_id(scene.sides[0].worker),
        ucp_worker_id(scene.sides[1].worker),
        0,
        UINT32_MAX,
        INT64_MAX,
    };

    return values[which % ucs_array_size(values)];
}

static uint64_t take_word(input_t *input)
{
    uint64_t first;

    switch (take_byte(input) % WORD_KIND_COUNT) {
    case WORD_BYTE:
        return take_byte(input);
    case WORD_SIZE:
        return take_size(input);
    case WORD_REQUEST:
        first = take_byte(input);
        return (first / 16 + 1) << 32 | first % 16;
    case WORD_KNOWN:
        first = known_value(take_byte(input));
        return first + (uint64_t)(int64_t)(int8_t)take_byte(input);
    case WORD_HALVES:
        first = take_size(input);
        return first | (uint64_t)take_size(input) << 32;
    case WORD_STATUS:
        first = take_size(input);
        return first | -(uint64_t)take_byte(input) << 32;
    default:
        return take_number(input, sizeof(first));
    }
}

/* Returns the header's size. */
static size_t take_frame(input_t *input, ucp_any_frame_t *header)
{
    uint64_t words[sizeof(ucp_any_frame_t) / sizeof(uint64_t)] = {0};
    unsigned descriptor = take_byte(input);
    unsigned type = (descriptor & UCP_FRAME_TYPE_MASK) % UCP_FRAME_TYPE_COUNT;
    const ucp_frame_handler_t *handler = &ucp_frame_handlers[type];
    size_t size = handler->header_size;
    uint32_t endpoint = take_byte(input);
    size_t length = take_size(input);

    for (size_t i = sizeof(ucp_frame_t) / sizeof(*words); i * sizeof(*words) < size; i++) {
        words[i] = take_word(input);
    }
    memcpy(header, words, sizeof(*header));
    header->frame = ucp_frame(type, endpoint, ucs_min(length, handler->payload_max));
    header->frame.descriptor |= descriptor & UCP_FRAME_ACK_NOW;
    return size;
}

/* On a rail, frames have no place in a stream to upset. */
static void add_frame(pipe_t *end, input_t *input)
{
    ucp_any_frame_t header;

    pipe_append(end, &header, take_frame(input, &header));
    pipe_append(end, operations_pattern(), ucp_frame_length(&header.frame));
}

/* It goes through the sender's own channel, so that its place and its acknowledgement are right. */
static void forge_frame(side_t *side, input_t *input)
{
    ucp_any_frame_t header;
    size_t size = take_frame(input, &header);

    scene_connect(side);
    REQUIRE(ucp_worker_enter(side->worker));
    ucp_peer_reply(side->ep->peer, &header.frame, size, operations_pattern());
    ucp_worker_leave(side->worker);
    scene_turn(side, true);
}

static void alter(pipe_t *end, input_t *input)
{
    size_t offset = take_number(input, 2);
    size_t width = (size_t)1 << take_byte(input) % 4;
    uint64_t word = take_word(input);

    if (end->incoming_length != 0) {
        offset %= end->incoming_length;
        memcpy(end->incoming + offset, &word, ucs_min(width, end->incoming_length - offset));
    }
}

static void add_note(pipe_t *end, input_t *input)
{
    ucp_note_t note = {0};
    uint64_t words[3];

    note.type = (uint8_t)take_byte(input);
    note.lane = (uint8_t)take_byte(input);
    note.ticket = take_byte(input);
    for (size_t i = 0; i < ucs_array_size(words); i++) {
        words[i] = take_word(input);
    }
    memcpy(&note.body, words, sizeof(words));
    pipe_append(end, &note, sizeof(note));
}

static void deliver(pipe_t *end, size_t length, bool by_user)
{
    end->allowance = length != 0 ? length : SIZE_MAX;
    scene_turn(&scene.sides[0], by_user);
    scene_turn(&scene.sides[1], by_user);
}

static void step_on_pipe(unsigned step, bool flag, input_t *input)
{
    pipe_t *end = pipes_pick(take_byte(input));

    if (end == NULL) {
        return;
    }
    scene.is_tampered |= step == STEP_ALTER || step == STEP_FRAME || step == STEP_NOTE;
    if (step == STEP_DELIVER) {
        deliver(end, take_size(input), !flag);
    } else if (step == STEP_RESET) {
        pipe_reset(end);
    } else if (step == STEP_ALTER) {
        alter(end, input);
    } else if (step == STEP_FRAME) {
        add_frame(end, input);
    } else if (step == STEP_NOTE) {
        add_note(end, input);
    } else {
        pipe_replay(end);
    }
}

static void take_step(input_t *input)
{
    unsigned code = take_byte(input);
    unsigned step = code % SECOND_SIDE % STEP_COUNT;
    side_t *side = &scene.sides[code / SECOND_SIDE];

    if (step == STEP_SETTLE) {
        scene_settle();
    } else if (step == STEP_OPERATION) {
        code = take_byte(input);
        operation_start(side, code % OPERATION_KIND_COUNT, take_size(input));
        scene_turn(side, true);
    } else if (step == STEP_ROUND) {
        pipes_open_all();
        scene_turn(side, true);
    } else if (step == STEP_WAIT) {
        code = take_byte(input);
        scene_wait(code % 32, code / 32 % 2);
    } else if (step == STEP_FORGE) {
        scene.is_tampered = true;
        forge_frame(side, input);
    } else {
        step_on_pipe(step, code >= SECOND_SIDE, input);
    }
}

static void run_script(input_t *input, bool connects_first)
{
    unsigned options = take_byte(input);

    scene_begin(options);
    if (!(options & ONE_WAY)) {
        scene_connect(&scene.sides[1]);
    }
    operation_start(&scene.sides[0], OPERATION_TAG_SEND, 1);
    if (connects_first) {
        operation_start(&scene.sides[1], OPERATION_TAG_RECEIVE, 1);
        scene_wait(1, true);
        REQUIRE(operations_open() == 0);
    }
    for (unsigned i = 0; i < STEPS_MAX && input->length != 0; i++) {
        take_step(input);
    }
    scene_settle();
    scene_end();
}

static void run_frames(input_t *input)
{
    run_script(input, true);
}

static void run_handshake(input_t *input)
{
    run_script(input, false);
}

/* As take_size() reads them. */
#define SIZE_8     0x08
#define SIZE_HELLO 0x3a /* 104, with its padding */
#define SIZE_8K    0xa0
#define SIZE_10K   0xa4
#define SIZE_64K   0xd0
#define SIZE_320K  0xf4

static void seed_genuine_traffic(uint8_t lanes, uint8_t kind, uint8_t size)
{
    SEED_ADD(lanes | (size == SIZE_320K ? SCENE_LARGE_REGIONS : 0));
    SEED_ADD(STEP_OPERATION, kind, size, STEP_DELIVER, 1, SIZE_8K, STEP_ROUND | SECOND_SIDE);
    SEED_ADD(STEP_OPERATION | SECOND_SIDE, OPERATION_TAG_RECEIVE, size);
    SEED_ADD(STEP_OPERATION | SECOND_SIDE, OPERATION_STREAM_RECEIVE, size);
    SEED_ADD(STEP_ROUND, STEP_DELIVER, 1, SIZE_8, STEP_SETTLE, STEP_OPERATION, OPERATION_FLUSH, 0);
    seed_end();
}

/* The second side has a request of each kind open, and then the first forges a frame. */
static void seed_forgery(uint8_t lanes, uint8_t type, const uint8_t *words, size_t length)
{
    SEED_ADD(lanes, STEP_OPERATION | SECOND_SIDE, OPERATION_TAG_SEND, SIZE_64K);
    SEED_ADD(STEP_OPERATION | SECOND_SIDE, OPERATION_TAG_RECEIVE, SIZE_64K);
    SEED_ADD(STEP_OPERATION | SECOND_SIDE, OPERATION_GET, SIZE_8);
    SEED_ADD(STEP_FORGE, type, 1, SIZE_8);
    seed_add(words, length);
    seed_end();
}

/* One large message brings up the rails, and a frame meets the next on the last of them. */
static void seed_on_rail(uint8_t lanes, uint8_t type, unsigned rounds)
{
    SEED_ADD(lanes);
    for (unsigned i = 0; i < 2; i++) {
        SEED_ADD(STEP_WAIT, 32 + 2 * i, STEP_OPERATION, OPERATION_TAG_SEND, SIZE_320K);
        SEED_ADD(STEP_OPERATION | SECOND_SIDE, OPERATION_TAG_RECEIVE, SIZE_320K);
    }
    for (unsigned i = 0; i < rounds; i++) {
        SEED_ADD(STEP_ROUND | (i % 2 == 0 ? SECOND_SIDE : 0));
    }
    SEED_ADD(STEP_FRAME, UINT8_MAX - rounds % 2, type, 0, SIZE_8, WORD_REQUEST, 16, WORD_BYTE, 0);
    SEED_ADD(WORD_BYTE, 8, WORD_BYTE, 0, WORD_BYTE, 0, WORD_BYTE, 8);
    seed_end();
}

static void make_frame_seeds(void)
{
    static const uint8_t sizes[] = {SIZE_8, SIZE_10K, SIZE_320K};
    static const uint8_t at_request[] = {WORD_REQUEST, 0, WORD_BYTE, 8, WORD_BYTE, 8};
    static const uint8_t at_region[] = {
        WORD_KNOWN, KNOWN_REGION_ID, 0, WORD_KNOWN, KNOWN_REGION_START, 0, WORD_BYTE, 8};
    static const uint8_t past_region[] = {
        WORD_KNOWN,    KNOWN_REGION_ID, 0, WORD_KNOWN, KNOWN_REGION_END,
        UINT8_MAX - 7, WORD_BYTE,       8, WORD_BYTE,  8};

    for (unsigned lanes = 0; lanes < PIPE_KIND_COUNT; lanes++) {
        for (unsigned kind = 0; kind < OPERATION_KIND_COUNT; kind++) {
            for (size_t i = 0; i < ucs_array_size(sizes); i++) {
                seed_genuine_traffic(lanes | SCENE_GULLIBLE, kind, sizes[i]);
            }
        }
        SEED_ADD(lanes, STEP_OPERATION, OPERATION_FLOOD, SIZE_320K);
        SEED_ADD(STEP_OPERATION, OPERATION_TAG_SEND, SIZE_8K);
        SEED_ADD(STEP_OPERATION | SECOND_SIDE, OPERATION_TAG_RECEIVE, SIZE_8K);
        seed_end();
        for (unsigned type = 0; type < UCP_FRAME_TYPE_COUNT; type++) {
            seed_forgery(lanes | SCENE_GULLIBLE, type, at_request, sizeof(at_request));
            seed_forgery(lanes | SCENE_GULLIBLE, type, at_region, sizeof(at_region));
            seed_forgery(lanes | SCENE_GULLIBLE, type, past_region, sizeof(past_region));
        }
        for (unsigned type = UCP_FRAME_PIECE_ASK; type <= UCP_FRAME_SOURCE_KEY; type++) {
            seed_on_rail(lanes, type, 1);
            seed_on_rail(lanes, type, 2);
        }
    }
}

static void seed_rounds(uint8_t options, unsigned rounds, bool moves)
{
    SEED_ADD(options | (rounds % 3 != 0 ? ONE_WAY : 0));
    if (moves) {
        SEED_ADD(STEP_SETTLE, STEP_OPERATION, OPERATION_PUT, SIZE_10K, STEP_RESET, 0);
    }
    for (unsigned i = 0; i < rounds; i++) {
        SEED_ADD(STEP_ROUND | (i % 2 == 0 ? SECOND_SIDE : 0));
    }
}

/* After each message of the set-up, and of a move, one of the ways to interfere. */
static void make_handshake_seeds(void)
{
    for (unsigned options = 0; options < (SCENE_GULLIBLE | PIPE_KIND_COUNT); options++) {
        for (unsigned stage = 0; stage < 12 && (options & SCENE_KIND) < PIPE_KIND_COUNT; stage++) {
            uint8_t end = stage % 2 == 0;

            seed_rounds(options, stage % 6, stage >= 6);
            SEED_ADD(STEP_ALTER, end, 5, 0, 0, WORD_BYTE, UCP_GREETING_ASSIST, STEP_WAIT, 63);
            seed_end();
            seed_rounds(options, stage % 6, stage >= 6);
            SEED_ADD(STEP_REPLAY, end, STEP_DELIVER, UINT8_MAX, SIZE_HELLO);
            SEED_ADD(STEP_OPERATION | SECOND_SIDE, OPERATION_FLUSH, 0);
            seed_end();
            seed_rounds(options, stage % 6, stage >= 6);
            SEED_ADD(STEP_NOTE, 2 + end, UCP_NOTE_QUESTION + stage % 5, UCS_LANE_RC, 1);
            seed_end();
        }
    }
}

const target_t frame_target = {"frame", run_frames, make_frame_seeds};
const target_t handshake_target = {"handshake", run_handshake, make_handshake_seeds};
