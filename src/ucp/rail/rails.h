/*
 * Large transfers, striped over the links to a peer.
 *
 * A rail is a connection beside the channel's lane, and of the same kind. It is one-way: the side
 * whose memory is written dials it, and asks on it for pieces, which the other side serves. Nothing
 * on a rail is replayed, so either end may hang up at any time, and the pieces are asked for again.
 * That is why the active lane's link has a rail of its own. While it has none, the channel
 * carries the pieces.
 */
#ifndef UCP_RAILS_H
#define UCP_RAILS_H

#include <ucp/channel/frame.h>
#include <ucp/core/types.h>

#include <uct/api/transport.h>

/* Shorter transfers would gain less than the asking costs. */
#define UCP_STRIPE_MIN (256 * UCS_KIB)

/* Striped puts to one peer that may be under way, and as many gets. */
#define UCP_STRIPED_RMA_MAX 64

typedef struct ucp_haul ucp_haul_t;

/* One transfer, at the side whose memory is written. */
typedef struct ucp_haul_order {
    ucp_source_t source;
    size_t length;
    ucp_request_t *request; /* its buffer is written; or if it is NULL, this part of a region: */
    uint64_t region;
    uint64_t address;
    uint32_t endpoint;
    /** The haul has gone. @a status is UCS_OK, or why one of the ends cannot go on. */
    void (*ended)(ucp_peer_t *peer, const struct ucp_haul_order *order, ucs_status_t status);
} ucp_haul_order_t;

typedef struct ucp_peer_rails {
    struct ucp_puller *puller; /* NULL until something is striped towards us */
    struct ucp_server *server; /* NULL until the peer dials a rail */
    struct ucp_rail *speaking; /* the rail whose frames are being handled; NULL for the channel */
    uint64_t planned_serial;   /* the lane that `width` is for */
    unsigned width;            /* rails that the paths allow; fewer than two are of no use */
    unsigned puts_in;
    unsigned puts_out;
    unsigned gets;
    bool has_put; /* a striped put has ended, so the peer has had time to dial */
    uint64_t invited_at;
    uint64_t bytes_out; /* of all rails, ever */
    uint64_t bytes_in;
} ucp_peer_rails_t;

/* dialling.c */

/** Whether to stripe a large transfer towards us now. Dials the rails that are due. */
bool ucp_rails_would_pull(ucp_peer_t *peer);

/** For a device that has gone out of order, or is back. */
void ucp_rails_note_device(ucp_peer_t *peer, const uct_device_t *device);

void ucp_rails_handle_evicted(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_rails_handle_invite(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/* haul.c */

/** Returns false when out of memory. Otherwise the order's request, if any, is marked STRIPED. */
bool ucp_haul_start(ucp_peer_t *peer, const ucp_haul_order_t *order);

/** Where the haul's first byte goes; NULL if its region has gone. Only for frame handlers. */
char *ucp_haul_sink(ucp_peer_t *peer, const ucp_haul_order_t *order);

/** Stops the haul that reads the peer's request @a id into a region, if there is one. */
void ucp_haul_cancel_put(ucp_peer_t *peer, uint64_t id);

/** For a STRIPED request that ends: no rail touches its buffer from here on. */
void ucp_rails_withdraw(ucp_request_t *request);

/** The rails' part of a peer's advance, if it has any. */
void ucp_rails_advance(ucp_peer_t *peer);

/** For a peer that ends, before its requests do. */
void ucp_rails_close(ucp_peer_t *peer);

static inline bool ucp_rails_exist(const ucp_peer_rails_t *rails)
{
    return rails->puller != NULL || rails->server != NULL;
}

/* pieces.c */

void ucp_piece_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
bool ucp_piece_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame);
size_t ucp_piece_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                       void **target);
void ucp_piece_end(ucp_peer_t *peer, const ucp_any_frame_t *frame);
void ucp_piece_handle_refused(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/* rail.c */

/** For a frame that has no business where it arrived. */
void ucp_rails_handle_stray(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/* serve.c */

/**
 * Takes over a proven connection as a rail, in place of an older one whose @a number was the same
 * modulo UCS_RAILS_MAX. Returns false if it may not.
 */
bool ucp_rails_accept(ucp_peer_t *peer, uct_conn_t *conn, uint64_t number);

/** Whether the peer would stripe a large put. If not, it may be invited to dial. */
bool ucp_rails_would_be_pulled(ucp_peer_t *peer);

/** The peer has answered request @a id, so its devices have finished reading the buffer. */
void ucp_rails_close_loans(ucp_peer_t *peer, uint64_t id);

void ucp_rails_handle_dropped(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_piece_handle_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

#endif
