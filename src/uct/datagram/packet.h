/*
 * What a datagram looks like. Fields are in host order, like the rest of the wire protocol.
 *
 * After the header comes stream data, or else a bitmap of the datagrams that arrived early: bit 0
 * of byte 0 stands for `ack + 1`, and the last byte is not zero.
 *
 * A stream's first sequence number is its receiver's token, so it is random too.
 */
#ifndef UCT_DATAGRAM_PACKET_H
#define UCT_DATAGRAM_PACKET_H

#include "engine.h"

#define UCT_DATAGRAM_BITMAP_MAX (UCT_DATAGRAM_WINDOW_MAX / 8)

#define UCT_DATAGRAM_HOLD_UNIT    256 /* nanoseconds */
#define UCT_DATAGRAM_HOLD_UNKNOWN UINT16_MAX

/* The parts of `control`. The other bits are zero. */
enum {
    UCT_DATAGRAM_WINDOW = 0x07ff, /* how many datagrams may be sent, counting from `ack` */
    UCT_DATAGRAM_DATA = 0x0800,
    UCT_DATAGRAM_URGENT = 0x1000,  /* acknowledge without waiting; with no data, a probe */
    UCT_DATAGRAM_PARTIAL = 0x2000, /* more has arrived than this datagram has room to say */
    UCT_DATAGRAM_CONTROL_BITS = 0x3fff
};

typedef struct uct_datagram_header {
    uint32_t token;    /* the receiver's */
    uint32_t sequence; /* of this data; with none, of the next */
    uint32_t ack;      /* the first that has not arrived */
    uint16_t control;
    uint16_t serial; /* counts transmissions of data and probes, so it tells repeats apart */
    uint16_t echo;   /* the serial that arrived last */
    uint16_t hold;   /* how long ago that was */
} uct_datagram_header_t;

/** Compares sequence numbers or serials, which wrap. */
static inline bool uct_datagram_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

#endif
