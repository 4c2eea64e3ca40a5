/*
 * Taking cache lines from the peer's core before they are written, so that the write does not wait
 * for them. These are only hints to the processor.
 *
 * Each write claims lines for later ones. In a conversation that is too early for some of them: the
 * peer polls the next slot, and its processor reads ahead past each message, so those lines go
 * back. They are claimed again while the peer's next message is awaited, and when it has arrived.
 */
#ifndef UCT_SHM_CLAIMS_H
#define UCT_SHM_CLAIMS_H

#include "internal.h"

/* How far ahead a stream claims slots: past the one that the reader polls, and its neighbours. */
#define UCT_SHM_CLAIM_SLOTS_AHEAD 6

/* A processor drops the hints that it has no room for, so an idle turn gives it only a few. */
#define UCT_SHM_CLAIMS_PER_TURN 8

/* Nothing tells when the peer has finished reading ahead, so the lines are gone over again. */
#define UCT_SHM_CLAIM_PASSES 3

/* The start of an answer's bytes, which are the last that the peer's processor lets alone. */
#define UCT_SHM_CLAIM_ON_ARRIVAL UCS_KIB

/** After a write of @a length bytes. Later writes are taken to be of a like length. */
static UCS_ALWAYS_INLINE void uct_shm_claim_for_stream(const uct_shm_conn_t *shm, size_t length)
{
    const uct_shm_slot_t *slot =
        &shm->out->slots[(shm->slots_written + UCT_SHM_CLAIM_SLOTS_AHEAD) % UCT_SHM_SLOTS];

    ucs_prefetch_for_write(slot);
    ucs_prefetch_for_write(length <= UCT_SHM_INLINE_MAX ? slot->data + length - 1 : slot->data);
}

static UCS_ALWAYS_INLINE void uct_shm_claim_line(const uct_shm_conn_t *shm, size_t ahead)
{
    ucs_prefetch_for_write(&shm->out->bytes[(shm->bytes_written + ahead) % UCT_SHM_RING_BYTES]);
}

/** Claims the next @a length bytes of the byte ring. */
static UCS_ALWAYS_INLINE void uct_shm_claim_next_bytes(const uct_shm_conn_t *shm, size_t length)
{
    for (size_t ahead = 0; ahead < length; ahead += UCS_CACHE_LINE) {
        uct_shm_claim_line(shm, ahead);
    }
}

/** Whether a write now would be the first since the peer last ended a pause. */
static UCS_ALWAYS_INLINE bool uct_shm_would_answer(const uct_shm_conn_t *shm)
{
    return shm->slots_written == shm->claims.slots_written_when_asked;
}

/** For an answer in the byte ring. The next one is taken to be of a like length. */
static UCS_ALWAYS_INLINE void uct_shm_note_long_answer(uct_shm_conn_t *shm, size_t length)
{
    shm->claims.answer_bytes = (uint16_t)ucs_align_up(length, UCS_CACHE_LINE);
    shm->claims.bytes_left = shm->claims.answer_bytes;
    shm->claims.passes_left = UCT_SHM_CLAIM_PASSES;
}

/** On a turn that found nothing. It starts at the far end, which the peer reads ahead to least. */
static UCS_ALWAYS_INLINE void uct_shm_claim_while_waiting(uct_shm_conn_t *shm)
{
    uct_shm_claims_t *claims = &shm->claims;
    size_t left = claims->bytes_left;

    if (ucs_likely(claims->passes_left == 0)) {
        return;
    }
    for (unsigned i = 0; i < UCT_SHM_CLAIMS_PER_TURN && left != 0; i++) {
        left -= UCS_CACHE_LINE;
        uct_shm_claim_line(shm, left);
    }
    claims->passes_left -= left == 0;
    claims->bytes_left = left != 0 ? (uint16_t)left : claims->answer_bytes;
}

/** Before a write that ended a pause is delivered. Returns whether the last such was answered. */
static UCS_ALWAYS_INLINE bool uct_shm_note_asked(uct_shm_conn_t *shm)
{
    bool was_answered = !uct_shm_would_answer(shm);

    shm->claims.slots_written_when_asked = shm->slots_written;
    return was_answered;
}

/**
 * After that delivery, so that the slot changes cores while the application makes its answer. Any
 * sooner, and the peer's polling has taken it back by then.
 */
static UCS_ALWAYS_INLINE void uct_shm_claim_for_answer(uct_shm_conn_t *shm)
{
    const uct_shm_slot_t *slot = &shm->out->slots[shm->slots_written % UCT_SHM_SLOTS];

    uct_shm_claim_next_bytes(shm, ucs_min(shm->claims.answer_bytes, UCT_SHM_CLAIM_ON_ARRIVAL));
    ucs_prefetch_for_write((const char *)slot + UCS_CACHE_LINE);
    ucs_prefetch_for_write(slot);
    shm->claims.answer_bytes = 0;
    shm->claims.passes_left = 0;
}

#endif
