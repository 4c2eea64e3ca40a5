/*
 * A reliable, ordered byte stream over datagrams that may be lost, doubled, reordered or stale:
 * one end of one connection. It does no I/O and reads no clock, so a simulator can drive it.
 *
 * A window bounds data only. Acknowledgements and one repeat per timeout come on top of it, so the
 * owner should keep some spare receives; if those run out too, the loss is repaired like any other.
 *
 * The callbacks run only inside the call that names them. `deliver` may call uct_datagram_write();
 * no callback may call anything else here.
 */
#ifndef UCT_DATAGRAM_ENGINE_H
#define UCT_DATAGRAM_ENGINE_H

#include <ucs/datastruct/buffers.h>

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#define UCT_DATAGRAM_WINDOW_MAX 1024

typedef struct uct_datagram uct_datagram_t;

typedef struct uct_datagram_ops {
    /** Copies and sends one datagram. Returns false if there is no room: advance once there is. */
    bool (*transmit)(void *owner, const void *header, size_t header_length, const void *payload,
                     size_t payload_length);
    /** The next bytes of the stream. They last for the call. */
    void (*deliver)(void *owner, const void *data, size_t length);
} uct_datagram_ops_t;

/* What the two ends agreed on when they met. */
typedef struct uct_datagram_config {
    const uct_datagram_ops_t *ops;
    void *owner;
    ucs_buffers_t *buffers; /* for what awaits acknowledgement, and what came early */
    size_t size_max;        /* of a datagram, header included; at least 200 */
    uint32_t own_token;     /* random: a datagram without it belongs to another connection */
    uint32_t peer_token;
    unsigned own_window; /* datagrams that the peer may have in flight; 2 to the maximum */
    unsigned peer_window;
    uint64_t round_trip; /* as measured when they met, or 0 */
} uct_datagram_config_t;

/** Returns NULL when out of memory. */
uct_datagram_t *uct_datagram_create(const uct_datagram_config_t *config, uint64_t now);
void uct_datagram_destroy(uct_datagram_t *engine);

/** Takes as many bytes as it has room for, and transmits what it may. */
size_t uct_datagram_write(uct_datagram_t *engine, const struct iovec *iov, unsigned count,
                          uint64_t now);

/** Whether a write would take a worthwhile amount. Ask again after each advance. */
bool uct_datagram_has_room(const uct_datagram_t *engine);

/**
 * Takes one untrusted datagram, and delivers what it completes. Advance after a batch of them.
 *
 * @return false if it is malformed, stale or another connection's, and so changed nothing.
 */
bool uct_datagram_receive(uct_datagram_t *engine, const void *datagram, size_t length,
                          uint64_t now);

/** Transmits what is due: acknowledgements, repeats and paced data. */
void uct_datagram_advance(uct_datagram_t *engine, uint64_t now);

/** When to advance next, which may be past, or UCS_TIME_NEVER. Any other call may change it. */
uint64_t uct_datagram_deadline(const uct_datagram_t *engine);

/** Changes how many datagrams the peer may have in flight. What was granted stays granted. */
void uct_datagram_set_window(uct_datagram_t *engine, unsigned window);

/** Asks the peer for a sign of life, at the next advance and then until one comes. */
void uct_datagram_probe(uct_datagram_t *engine, uint64_t now);

/** Has the next advance acknowledge what has arrived, without the usual wait. */
void uct_datagram_hurry(uct_datagram_t *engine);

/** Whether the peer has acknowledged every byte written. */
bool uct_datagram_delivered(const uct_datagram_t *engine);

/** For how long the peer has owed an answer to data or a probe, with no progress; else 0. */
uint64_t uct_datagram_silence(const uct_datagram_t *engine, uint64_t now);

/** The part of that silence which the path's round trip does not explain. */
uint64_t uct_datagram_stall(const uct_datagram_t *engine, uint64_t now);

#endif
