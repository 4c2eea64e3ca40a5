/*
 * The frames of the wire protocol. Each is one of these headers, then its payload. Fields are in
 * the host's byte order, which the handshake shows to be the same at both ends.
 */
#ifndef UCP_FRAME_H
#define UCP_FRAME_H

#include <ucs/sys/copy.h>

#include <stdbool.h>

/* Carried by addresses and the handshake. Raise it with any change that an older peer can meet. */
#define UCP_WIRE_VERSION 1

#define UCP_FRAME_PAYLOAD_MAX (256 * UCS_KIB)

/* Payloads up to this size are copied, so their operations complete at once. */
#define UCP_FRAME_PAYLOAD_SMALL (8 * UCS_KIB)

typedef enum ucp_frame_type {
    UCP_FRAME_ACK,
    UCP_FRAME_CREDIT,
    UCP_FRAME_EP_ABORT,
    UCP_FRAME_TAG,
    UCP_FRAME_TAG_SYNC,
    UCP_FRAME_TAG_ANNOUNCE,
    UCP_FRAME_TAG_PARKED,
    UCP_FRAME_PARKED_FETCH,
    UCP_FRAME_PARKED_DATA,
    UCP_FRAME_RNDV_READY,
    UCP_FRAME_RNDV_DATA,
    UCP_FRAME_RNDV_DONE,
    UCP_FRAME_RNDV_ABORT,
    UCP_FRAME_PUT,
    UCP_FRAME_GET,
    UCP_FRAME_ATOMIC,
    UCP_FRAME_RMA_REPLY,
    UCP_FRAME_RMA_REFUSED,
    UCP_FRAME_ATTACH,
    UCP_FRAME_ATTACH_REPLY,
    UCP_FRAME_KEY_ASK,
    UCP_FRAME_KEY_GRANT,
    UCP_FRAME_AM,
    UCP_FRAME_AM_DATA,
    UCP_FRAME_AM_ANNOUNCE,
    UCP_FRAME_RNDV_REFUSED,
    UCP_FRAME_STREAM,
    /* From here on, only to a peer whose greeting said UCP_GREETS_MOVES. */
    UCP_FRAME_ADDRESS,
    UCP_FRAME_WATCH,
    UCP_FRAME_GOODBYE,
    UCP_FRAME_PIECE_ASK,
    UCP_FRAME_PIECE,
    UCP_FRAME_PIECE_REFUSED,
    UCP_FRAME_SOURCE_ASK,
    UCP_FRAME_SOURCE_KEY,
    UCP_FRAME_PUT_OFFER,
    UCP_FRAME_PUT_CANCEL,
    UCP_FRAME_PUT_DONE,
    UCP_FRAME_RAIL_INVITE,
    UCP_FRAME_RAIL_DROPPED,
    UCP_FRAME_RAIL_EVICTED,
    /* From here on, only to a peer whose greeting said UCP_GREETS_GPU. */
    UCP_FRAME_GPU_PIECE_ASK,
    UCP_FRAME_GPU_PIECE,
    UCP_FRAME_GPU_SLOTS,
    UCP_FRAME_GPU_TICKET_ASK,
    UCP_FRAME_GPU_TICKET,
    UCP_FRAME_GPU_FORGET,
    UCP_FRAME_TYPE_COUNT
} ucp_frame_type_t;

#define UCP_FRAME_TYPE_MASK    0x7fU
#define UCP_FRAME_ACK_NOW      0x80U /* the sender is waiting for this frame's acknowledgement */
#define UCP_FRAME_LENGTH_SHIFT 8

/* Starts every frame. Those that no struct below names have no other header. */
typedef struct ucp_frame {
    uint32_t descriptor; /* type, UCP_FRAME_ACK_NOW and the payload's length */
    uint32_t endpoint;   /* the sender's endpoint, by creation order from 1; never reused */
    uint64_t ack;        /* bytes of the opposite stream that the sender has received and applied */
} ucp_frame_t;

/* CREDIT */
typedef struct ucp_credit_frame {
    ucp_frame_t frame;
    uint64_t limit; /* of the account's total spending */
    uint32_t window;
    uint8_t account;
    uint8_t refused; /* no more credit until the receiver frees memory */
    uint8_t reserved[2];
} ucp_credit_frame_t;

/* TAG: the payload is the message. */
typedef struct ucp_tag_frame {
    ucp_frame_t frame;
    uint64_t tag;
} ucp_tag_frame_t;

/* TAG_SYNC: the same, answered with RNDV_DONE once it is matched. */
typedef struct ucp_tag_sync_frame {
    ucp_tag_frame_t tagged;
    uint64_t send_id;
} ucp_tag_sync_frame_t;

/* A payload that is still at the sender. */
typedef struct ucp_offer {
    uint64_t send_id;
    uint64_t length;
    uint64_t address; /* where the receiver may read the payload, or 0 */
    uint32_t stamp;   /* the sending lane's revocation count */
    uint32_t key;     /* of that address, for the receiver's device; without one, the flag below */
} ucp_offer_t;

/* The receiver may ask for pieces in any order, as it may of any offer that has an address. */
#define UCP_OFFER_IN_PIECES 1U

/* A bit of an offer's address, or of a PUT_OFFER's offset: the payload is in GPU memory. */
#define UCP_OFFER_IN_GPU (UINT64_C(1) << 63)

/* TAG_ANNOUNCE and TAG_PARKED */
typedef struct ucp_announce_frame {
    ucp_tag_frame_t tagged;
    ucp_offer_t offer;
} ucp_announce_frame_t;

#define UCP_AM_HEADER_MAX UCP_FRAME_PAYLOAD_SMALL

enum {
    UCP_AM_FRAME_REPLY = 1 << 0,        /* the handler gets an endpoint */
    UCP_AM_FRAME_DATA_FOLLOWS = 1 << 1, /* AM: in one AM_DATA frame */
    UCP_AM_FRAME_FETCH = 1 << 2         /* AM_ANNOUNCE: the handler expects the data itself */
};

/* AM: the payload is the user's header, and then the data unless that follows. */
typedef struct ucp_am_frame {
    ucp_frame_t frame;
    /*
     * The id, flags and data's length. As fields they would be put together in memory, and reading
     * them back waits for all earlier stores, among them those to a cache line of the peer's.
     */
    uint64_t word;
} ucp_am_frame_t;

static inline uint64_t ucp_am_frame_word(uint16_t id, uint16_t flags, uint32_t data_length)
{
    return id | (uint64_t)flags << 16 | (uint64_t)data_length << 32;
}

static inline uint16_t ucp_am_frame_id(const ucp_am_frame_t *frame)
{
    return (uint16_t)frame->word;
}

static inline uint16_t ucp_am_frame_flags(const ucp_am_frame_t *frame)
{
    return (uint16_t)(frame->word >> 16);
}

static inline uint32_t ucp_am_frame_data_length(const ucp_am_frame_t *frame)
{
    return (uint32_t)(frame->word >> 32);
}

/* AM_ANNOUNCE: the payload is the user's header. */
typedef struct ucp_am_announce_frame {
    ucp_am_frame_t am;
    ucp_offer_t offer;
} ucp_am_announce_frame_t;

/*
 * Frames that name one thing. RNDV_DONE, PARKED_FETCH and PARKED_DATA: a send. RNDV_DATA and
 * RNDV_ABORT: a receive. ATTACH: a region. ATTACH_REPLY: the region's length, or 0 to refuse.
 * PUT_CANCEL and PUT_DONE: a put. RAIL_DROPPED and RAIL_EVICTED: a rail. GPU_FORGET: a buffer.
 */
typedef struct ucp_id_frame {
    ucp_frame_t frame;
    uint64_t id;
} ucp_id_frame_t;

/* RNDV_READY */
typedef struct ucp_ready_frame {
    ucp_frame_t frame;
    uint64_t send_id;
    uint64_t receive_id;
    uint64_t length;
} ucp_ready_frame_t;

/* PUT, and the start of GET and ATOMIC. */
typedef struct ucp_rma_frame {
    ucp_frame_t frame;
    uint64_t region;
    /* The whole operation's range is in each frame, so that no part of a bad one is applied. */
    uint64_t address;
    uint64_t extent;
    uint64_t offset; /* of this frame's part */
} ucp_rma_frame_t;

/* GET */
typedef struct ucp_get_frame {
    ucp_rma_frame_t rma;
    uint64_t request_id;
    uint64_t length;
} ucp_get_frame_t;

/* ATOMIC: the extent is the operand's size. */
typedef struct ucp_atomic_frame {
    ucp_rma_frame_t rma;
    uint64_t request_id; /* 0 if no reply is wanted */
    uint64_t operand;
    uint64_t swap;
    uint64_t operation;
} ucp_atomic_frame_t;

/* RMA_REPLY, whose payload is the data, RMA_REFUSED, RNDV_REFUSED and PIECE_REFUSED. */
typedef struct ucp_reply_frame {
    ucp_frame_t frame;
    uint64_t request_id; /* 0: a put or posted atomic of the endpoint that the frame names */
    uint32_t length;     /* as asked */
    int32_t status;
} ucp_reply_frame_t;

/* KEY_ASK: open this region, as the key describes it, to your device. */
typedef struct ucp_key_ask_frame {
    ucp_frame_t frame;
    uint64_t request_id;
    uint64_t region;
    uint64_t address;
    uint64_t length;
    uint32_t rights;
    uint32_t reserved;
} ucp_key_ask_frame_t;

/* KEY_GRANT */
typedef struct ucp_key_grant_frame {
    ucp_frame_t frame;
    uint64_t request_id;
    uint32_t key;
    uint32_t is_given;
    uint64_t epoch; /* of the lane that the key is for */
} ucp_key_grant_frame_t;

typedef enum ucp_source_kind {
    UCP_SOURCE_REQUEST, /* an announced send, or an offered put */
    UCP_SOURCE_REGION,
    UCP_SOURCE_FILLER /* bytes that only measure the rail */
} ucp_source_kind_t;

/* What a striped transfer reads. */
typedef struct ucp_source {
    uint64_t id;
    uint64_t address; /* in a region: the whole transfer's range */
    uint64_t length;
    uint64_t kind;
} ucp_source_t;

/* PIECE_ASK: answered, in order and on the same connection, with PIECE or PIECE_REFUSED. */
typedef struct ucp_piece_ask_frame {
    ucp_frame_t frame;
    ucp_source_t source;
    uint64_t offset;
    uint64_t length;
} ucp_piece_ask_frame_t;

/* SOURCE_ASK, only on a rail: open this source to the rail's device. */
typedef struct ucp_source_ask_frame {
    ucp_frame_t frame;
    ucp_source_t source;
    uint64_t haul; /* the asker's name for the transfer */
} ucp_source_ask_frame_t;

/* SOURCE_KEY: the answer. */
typedef struct ucp_source_key_frame {
    ucp_frame_t frame;
    uint64_t haul;
    uint64_t address; /* 0 to refuse */
    uint32_t key;
    uint32_t stamp;
} ucp_source_key_frame_t;

/* PUT_OFFER: the target pulls the payload, and answers with PUT_DONE whatever the outcome. */
typedef struct ucp_put_offer_frame {
    ucp_rma_frame_t rma;
    uint64_t request_id;
} ucp_put_offer_frame_t;

/* GPU_PIECE_ASK. GPU_SLOTS, which follows a descriptor, offers a slot for each step. */
typedef struct ucp_gpu_piece_ask_frame {
    ucp_frame_t frame;
    ucp_source_t source;
    uint64_t offset;
    uint32_t length;
    uint32_t step;
} ucp_gpu_piece_ask_frame_t;

/* GPU_PIECE: the payload is the piece, unless it is refused or is in the step's slot. */
typedef struct ucp_gpu_piece_frame {
    ucp_frame_t frame;
    uint32_t step;
    int32_t status;
} ucp_gpu_piece_frame_t;

enum {
    UCP_TICKET_WORTH_A_TURN = 1 << 0, /* asking: even if both processes use the same GPU */
    UCP_TICKET_DESCRIPTOR = 1 << 1,   /* it is wanted; in the answer, it has been sent */
    UCP_TICKET_REFUSED = 1 << 2       /* answering: the buffer cannot be shared */
};

/* GPU_TICKET_ASK: the payload is the asker's uct_gpu_place_t. */
typedef struct ucp_gpu_ticket_ask_frame {
    ucp_frame_t frame;
    ucp_source_t source;
    uint64_t offset;
    uint32_t flags;
    uint32_t step;
} ucp_gpu_ticket_ask_frame_t;

/* GPU_TICKET: the payload is a uct_gpu_ticket_t, or empty if the asker is to take pieces. */
typedef struct ucp_gpu_ticket_frame {
    ucp_frame_t frame;
    uint64_t address; /* of the offset that was asked for */
    uint32_t step;
    uint32_t flags;
    uint32_t stamp;
    uint32_t reserved;
} ucp_gpu_ticket_frame_t;

/* Room for any header. */
typedef union ucp_any_frame {
    ucp_frame_t frame;
    ucp_credit_frame_t credit;
    ucp_tag_frame_t tagged;
    ucp_tag_sync_frame_t sync;
    ucp_announce_frame_t announce;
    ucp_am_frame_t am;
    ucp_am_announce_frame_t am_announce;
    ucp_id_frame_t named;
    ucp_ready_frame_t ready;
    ucp_rma_frame_t rma;
    ucp_get_frame_t get;
    ucp_atomic_frame_t atomic;
    ucp_reply_frame_t reply;
    ucp_key_ask_frame_t key_ask;
    ucp_key_grant_frame_t key_grant;
    ucp_piece_ask_frame_t piece_ask;
    ucp_source_ask_frame_t source_ask;
    ucp_source_key_frame_t source_key;
    ucp_put_offer_frame_t put_offer;
    ucp_gpu_piece_ask_frame_t gpu_piece_ask;
    ucp_gpu_piece_frame_t gpu_piece;
    ucp_gpu_ticket_ask_frame_t gpu_ticket_ask;
    ucp_gpu_ticket_frame_t gpu_ticket;
} ucp_any_frame_t;

static inline ucp_frame_t ucp_frame(ucp_frame_type_t type, uint32_t endpoint, size_t length)
{
    return (ucp_frame_t){(uint32_t)(length << UCP_FRAME_LENGTH_SHIFT) | type, endpoint, 0};
}

/** A bare acknowledgement, which asks for one in return if @a ask is set. */
static inline ucp_frame_t ucp_ack_frame(bool ask)
{
    return (ucp_frame_t){.descriptor = UCP_FRAME_ACK | (ask ? UCP_FRAME_ACK_NOW : 0)};
}

/** Reads the start of a frame from bytes that the peer may be able to change. */
static UCS_ALWAYS_INLINE ucp_frame_t ucp_frame_load(const char *data)
{
    ucp_frame_t frame;

    ucs_copy_words(&frame, data, sizeof(frame));
    return frame;
}

static inline unsigned ucp_frame_type(const ucp_frame_t *frame)
{
    return frame->descriptor & UCP_FRAME_TYPE_MASK;
}

static inline size_t ucp_frame_length(const ucp_frame_t *frame)
{
    return frame->descriptor >> UCP_FRAME_LENGTH_SHIFT;
}

#endif
