/*
 * The four messages that turn a connection into the channel's lane.
 *
 *   dialer                          listener
 *   HELLO, padded           --->
 *                           <---    WELCOME, padded      the lane is proven
 *   SELECT                  --->                         only on the lane that wins the race
 *                           <---    ACCEPT or DECLINE
 *
 * ASSIST in place of SELECT, with no answer, makes the connection a sideline instead.
 *
 * Each carries a MAC, keyed by the secret in the listener's address, over itself and the MAC
 * before it. So the secret never travels, and a recording is of no use. The padding fills a packet
 * each way, which finds a path that loses only large ones.
 */
#ifndef UCP_HANDSHAKE_H
#define UCP_HANDSHAKE_H

#include "address.h"

#define UCP_MAC_SIZE 32

typedef enum ucp_greeting_type {
    UCP_GREETING_HELLO = 1,
    UCP_GREETING_WELCOME,
    UCP_GREETING_SELECT,
    UCP_GREETING_ACCEPT,
    UCP_GREETING_DECLINE,
    UCP_GREETING_ASSIST,
    /* From here on, only to a peer whose greeting said UCP_GREETS_MOVES. */
    UCP_GREETING_RETURN, /* a SELECT that leaves a working lane for a better one */
    UCP_GREETING_GONE,   /* in place of DECLINE: that channel has ended here */
    UCP_GREETING_RAIL    /* in place of SELECT, with no answer: see rail/rails.h */
} ucp_greeting_type_t;

enum {
    UCP_GREETS_MOVES = 1 << 0,         /* the sender can leave a lane that is not its first */
    UCP_GREETS_FAILOVER = 1 << 1,      /* and its FAILOVER is on */
    UCP_GREETS_WANTS_ADDRESS = 1 << 2, /* WELCOME: the listener could not dial back */
    UCP_GREETS_LENT_SECRET = 1 << 3,   /* HELLO: keyed by the secret of an ADDRESS frame */
    UCP_GREETS_LATER_DIAL = 1 << 4,    /* ASSIST: the channel has had a lane before */
    UCP_GREETS_GPU = 1 << 5            /* the sender takes the GPU frames, with or without a GPU */
};

typedef struct ucp_greeting {
    uint32_t magic; /* in the sender's byte order */
    uint8_t version;
    uint8_t type;
    uint16_t padding; /* zero bytes that follow */
    uint64_t sender;
    uint64_t receiver;
    union {
        uint64_t nonce;            /* HELLO and WELCOME */
        uint64_t peer_incarnation; /* SELECT: the channel to go on with, or 0 for a first lane */
        uint64_t resume;           /* ACCEPT: where the sender's stream goes on */
    };
    /* SELECT and ACCEPT. */
    uint64_t incarnation; /* of the sender's channel; a higher one means that it started over */
    uint64_t epoch;       /* the number of this move if the sender commits it, else of the last */
    union {
        uint64_t received; /* of the other end's stream */
        uint64_t flags;    /* HELLO, WELCOME and ASSIST */
    };
    uint8_t mac[UCP_MAC_SIZE];
} ucp_greeting_t;

typedef struct ucp_handshake {
    uct_conn_t *conn;
    /** Sets `secret` and `own_id` for the HELLO in `in`, which is not authentic yet. Optional. */
    void (*identify)(struct ucp_handshake *handshake);
    const uint8_t *secret;
    uint64_t own_id;
    uint64_t peer_id;
    uint64_t peer_flags; /* from its HELLO or WELCOME */
    uint8_t last_mac[UCP_MAC_SIZE];
    ucp_greeting_t in;
    size_t in_received; /* padding included */
    ucp_greeting_t out;
    size_t out_written;
} ucp_handshake_t;

/**
 * Sends a message of @a type with the channel fields of @a fields, which may be NULL.
 *
 * @return UCS_INPROGRESS if the lane took only part: call ucp_handshake_flush() when it has room.
 */
ucs_status_t ucp_handshake_send(ucp_handshake_t *handshake, ucp_greeting_type_t type,
                                const ucp_greeting_t *fields, ucs_reason_t *why);

/** Returns true once the last message is all written. */
bool ucp_handshake_flush(ucp_handshake_t *handshake);

/**
 * Consumes bytes up to the end of the next message, advancing @a data and @a length.
 *
 * @return UCS_OK when `in` holds an authentic message, UCS_INPROGRESS if more is needed.
 */
ucs_status_t ucp_handshake_receive(ucp_handshake_t *handshake, const char **data, size_t *length,
                                   ucs_reason_t *why);

#endif
