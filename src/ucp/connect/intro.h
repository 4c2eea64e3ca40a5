/*
 * The introduction: one message each way on the listener's socket.
 *
 *   client                          listener
 *   REQUEST and address     --->
 *                           <---    ACCEPT and address, or REJECT, UNREACHABLE or BUSY
 *
 * Neither address holds its worker's secret. The one in ACCEPT holds the connection's.
 */
#ifndef UCP_INTRO_H
#define UCP_INTRO_H

#include <ucp/wireup/address.h>

typedef enum ucp_intro_type {
    UCP_INTRO_REQUEST = 1,
    UCP_INTRO_ACCEPT,
    UCP_INTRO_REJECT,
    UCP_INTRO_UNREACHABLE, /* the two workers have no lane in common */
    UCP_INTRO_BUSY         /* the program has not seen the request: call again */
} ucp_intro_type_t;

/* The magic and the version keep their places in every version. */
typedef struct ucp_intro_header {
    uint32_t magic; /* in the sender's byte order */
    uint8_t version;
    uint8_t type;
    uint16_t address_size;    /* bytes that follow */
    uint64_t alias;           /* the sender's name in this connection's handshakes */
    uint64_t client_id;       /* in REQUEST */
    uint32_t socket_megabits; /* in ACCEPT; 0 if the sender allows no data on this socket */
    uint32_t reserved;
} ucp_intro_header_t;

/* A message that is being sent or received. Zeroed, it is ready to receive. */
typedef struct ucp_intro {
    ucp_intro_header_t header;
    char address[UCP_ADDRESS_SIZE_MAX];
    size_t received;
} ucp_intro_t;

static inline size_t ucp_intro_size(const ucp_intro_t *intro)
{
    return sizeof(intro->header) + intro->header.address_size;
}

/** Makes a message from @a fields and @a address, which may be NULL. */
void ucp_intro_compose(ucp_intro_t *intro, ucp_intro_header_t fields,
                       const ucp_peer_address_t *address);

/** Sends a message that has no address, if the socket takes it, and closes @a fd. */
void ucp_intro_turn_away(int fd, ucp_intro_type_t type);

/**
 * Consumes bytes up to the end of the message, advancing @a data and @a length.
 *
 * @return UCS_OK once it is whole, UCS_INPROGRESS if more is needed, UCS_ERR_UNSUPPORTED for
 *         another version, or another error.
 */
ucs_status_t ucp_intro_receive(ucp_intro_t *intro, const char **data, size_t *length,
                               ucs_reason_t *why);

/** Parses the address of a whole message. */
ucs_status_t ucp_intro_address(const ucp_intro_t *intro, ucp_peer_address_t *address,
                               ucs_reason_t *why);

#endif
