/* What the interposer's own cases share: one device, looped to itself. */
#ifndef TEST_INTERPOSER_SELF_RIG_H
#define TEST_INTERPOSER_SELF_RIG_H

#include "../interposer.h"

#include <infiniband/verbs.h>

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail_case(#condition, __FILE__, __LINE__))

#define DEPTH       8
#define GRH_SIZE    40
#define BUFFER_SIZE 16384
#define INBOX       8192 /* where in the buffer receives land */
#define QKEY        0x1234

/* Each runs in a process of its own. A list of them ends with an empty one. */
typedef struct test_case {
    const char *name;
    void (*run)(void);
    const char *profile;
    const char *device;
    const char *faults;
    const char *violation; /* part of the one line that it must print; NULL for silence */
} test_case_t;

extern const test_case_t rule_cases[], device_cases[], fault_cases[], cm_cases[];

typedef struct rig {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq; /* for sends */
    struct ibv_cq *receive_cq;
    struct ibv_mr *mr;
    struct ibv_port_attr port;
    struct ibv_gid_entry source; /* IPv4, and v2 if there is one; or else the only entry */
    struct ibv_ah_attr path;     /* to that */
    struct ibv_qp *a, *b;        /* from open_pair() */
    struct ibv_ah *ah;
    unsigned char buffer[BUFFER_SIZE];
} rig_t;

extern rig_t rig;

_Noreturn void fail_case(const char *text, const char *file, int line);
const interposer_report_t *observed(void);
void inject(const char *faults);

/** Marks the end of a case's correct part. */
void expect_no_violation(void);

void open_rig(void);
void close_rig(void);

/** Opens the rig with a and b ready to send to each other. Each has one receive posted. */
void open_pair(enum ibv_qp_type type);

struct ibv_qp_init_attr qp_attributes(enum ibv_qp_type type);
struct ibv_qp *try_qp(struct ibv_qp_init_attr attr);
struct ibv_srq *try_srq(void);

/** In INIT, and with a receive posted unless it has an SRQ. */
struct ibv_qp *new_qp(enum ibv_qp_type type, struct ibv_srq *srq);
void move_to_init(struct ibv_qp *qp);
int move_to(struct ibv_qp *qp, enum ibv_qp_state state);

/** Attributes for RTR and RTS that lead to queue pair @a remote over the rig's path. */
struct ibv_qp_attr connection_to(uint32_t remote);
int try_connect(struct ibv_qp *qp, struct ibv_qp_attr attr);

/** Valid until the next call: a signalled request for the buffer's first bytes, bound for b. */
struct ibv_send_wr *request(enum ibv_wr_opcode opcode, uint32_t length);
int post(struct ibv_qp *qp, struct ibv_send_wr *wr);
int post_receive(struct ibv_qp *qp);

struct ibv_wc await(struct ibv_cq *cq);
bool stays_empty(struct ibv_cq *cq);

/** Posts on a, and returns the status of the completion. */
enum ibv_wc_status outcome(struct ibv_send_wr *wr);

/** Sends from a to b and checks what arrives. Returns the receive's completion. */
struct ibv_wc deliver(uint32_t length);

#endif
