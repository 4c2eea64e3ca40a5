/* What two ends tell each other to set up a connection, over a sideline or through rdma_cm. */
#ifndef UCT_VERBS_MEETING_H
#define UCT_VERBS_MEETING_H

#include "conn.h"

/* One end of an RC connection. */
typedef struct uct_rc_card {
    uint64_t stamp_address; /* of its revocation count; 0 if it makes no offers */
    uint32_t stamp_key;
    uint32_t first_stamp;
    uint32_t qpn;
    uint32_t first_psn;
    uint32_t transfer_max; /* bytes in one request */
    uint16_t window;       /* messages that the other end may send unanswered */
    uint16_t message_max;
    uint16_t mtu;
    uint8_t read_depth; /* reads that it serves at once */
    uint8_t reserved;
    uct_verbs_wish_t wish;
} uct_rc_card_t;

/* Small enough for the private data of an rdma_cm request. */
typedef struct uct_rc_request {
    uint64_t call;
    uct_rc_card_t card;
    uint32_t cookie;
    uint32_t reserved;
} uct_rc_request_t;

typedef enum uct_verbs_question_type {
    UCT_VERBS_INQUIRY = 1, /* what has arrived for this call? */
    UCT_VERBS_INTRODUCTION /* make a queue pair for this one */
} uct_verbs_question_type_t;

typedef struct uct_verbs_question {
    uint64_t type;
    uct_rc_request_t request; /* an inquiry has only the call */
    uct_verbs_address_t from;
    uct_verbs_address_t to;
} uct_verbs_question_t;

typedef struct uct_verbs_answer {
    int32_t status;
    uint8_t is_known; /* the call */
    uint8_t seen;
    uint8_t marks; /* it uses a traffic class */
    uint8_t reserved;
    uct_rc_card_t card;
    uint32_t ud_qpn;   /* to an inquiry: the one in the address is stale after a rebuild; or 0 */
    char refusal[196]; /* rdma_cm cuts it short */
} uct_verbs_answer_t;

_Static_assert(sizeof(uct_rc_request_t) <= 56, "a request must fit InfiniBand's private data");
_Static_assert(sizeof(uct_verbs_question_t) <= sizeof(uct_note_t), "a question must fit a note");
_Static_assert(sizeof(uct_verbs_answer_t) <= sizeof(uct_note_t), "an answer must fit a note");

void uct_verbs_refuse(uct_verbs_answer_t *answer, ucs_status_t status, const char *why);

/** Fails a dial with the peer's reason. */
void uct_verbs_take_refusal(uct_verbs_conn_t *conn, const uct_verbs_answer_t *answer);

#endif
