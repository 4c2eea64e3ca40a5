/*
 * Which queues an adapter really makes. Each trial makes the smallest object that tells, and
 * destroys it at once, so that all fit under a small memlock limit.
 */
#include "survey.h"

#include <errno.h>
#include <string.h>

#define TRIAL_DEPTH 2

typedef struct trial {
    uct_verbs_survey_t *survey;
    struct ibv_cq *cq;
    int shortage; /* the errno of a refusal for want of room, or 0 */
} trial_t;

/* The limits that only a trial finds. */
typedef enum limit {
    LIMIT_INLINE,
    LIMIT_SGE
} limit_t;

static int last_error(void)
{
    return errno != 0 ? errno : EIO;
}

static struct ibv_qp_init_attr smallest_qp(const trial_t *trial, enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr){
        .send_cq = trial->cq,
        .recv_cq = trial->cq,
        .qp_type = type,
        .cap = {.max_send_wr = TRIAL_DEPTH,
                .max_recv_wr = TRIAL_DEPTH,
                .max_send_sge = 1,
                .max_recv_sge = 1},
    };
}

/* Returns 0 or an errno. Leaves what was granted in the attributes. */
static int try_qp(const trial_t *trial, struct ibv_qp_init_attr *attr)
{
    struct ibv_qp *qp = ibv_create_qp(trial->survey->adapter->pd, attr);

    if (qp == NULL) {
        return last_error();
    }
    ibv_destroy_qp(qp);
    return 0;
}

/* Some drivers accept any request, and then grant less. */
static int ask_for(const trial_t *trial, enum ibv_qp_type type, limit_t limit, unsigned wanted,
                   unsigned *granted)
{
    struct ibv_qp_init_attr attr = smallest_qp(trial, type);
    int error;

    if (limit == LIMIT_INLINE) {
        attr.cap.max_inline_data = wanted;
    } else {
        attr.cap.max_send_sge = attr.cap.max_recv_sge = wanted;
    }
    error = try_qp(trial, &attr);
    if (error == 0) {
        *granted = ucs_min(wanted, limit == LIMIT_INLINE
                                       ? attr.cap.max_inline_data
                                       : ucs_min(attr.cap.max_send_sge, attr.cap.max_recv_sge));
    }
    return error;
}

/* Finds the most that is granted from @a least to @a most. Returns an errno if neither is. */
static int find_limit(const trial_t *trial, enum ibv_qp_type type, limit_t limit, unsigned least,
                      unsigned most, unsigned *granted)
{
    int error;

    if (ask_for(trial, type, limit, most, granted) == 0) {
        return 0;
    }
    error = ask_for(trial, type, limit, least, granted);
    while (error == 0 && most - least > 1) {
        unsigned middle = least + (most - least) / 2;

        if (ask_for(trial, type, limit, middle, granted) == 0) {
            least = middle;
        } else {
            most = middle;
        }
    }
    return error;
}

/* The fact that was noted last is also the outcome's reason. */
static void conclude(const uct_verbs_survey_t *survey, uct_verbs_outcome_t *outcome,
                     const char *subject, bool works)
{
    outcome->works = works;
    ucs_reason_format(&outcome->reason, "%s: %s", subject,
                      survey->facts.entries[survey->facts.count - 1].evidence);
}

/* No attribute lists the types of queue pair, but the device's transport implies them. */
static bool is_advertised(const uct_verbs_survey_t *survey, enum ibv_qp_type type)
{
    enum ibv_transport_type transport = survey->adapter->context->device->transport_type;

    return transport == IBV_TRANSPORT_IB ||
           (transport == IBV_TRANSPORT_IWARP) == (type == IBV_QPT_RC);
}

static void try_type(trial_t *trial, enum ibv_qp_type type)
{
    uct_verbs_survey_t *survey = trial->survey;
    bool is_rc = type == IBV_QPT_RC;
    const char *name = is_rc ? "rc" : "ud";
    unsigned *inline_size = is_rc ? &survey->rc_inline : &survey->ud_inline;
    int error = find_limit(trial, type, LIMIT_INLINE, 0, UCT_VERBS_INLINE_WANTED, inline_size);

    if (error == 0) {
        uct_verbs_note(&survey->facts, name, "yes", "%s; a trial made a queue pair",
                       is_advertised(survey, type) ? "advertised" : "not advertised");
    } else if (is_advertised(survey, type)) {
        uct_verbs_note_refusal(survey, name, "ibv_create_qp", error);
    } else {
        uct_verbs_note(&survey->facts, name, "no", "not advertised, and a trial failed: %s",
                       strerror(error));
    }
    conclude(survey, is_rc ? &survey->rc : &survey->ud, is_rc ? "RC" : "UD", error == 0);

    if (error == 0) {
        uct_verbs_note_number(&survey->facts, is_rc ? "rc_inline" : "ud_inline", *inline_size,
                              "bytes granted in trials that asked for up to %d",
                              UCT_VERBS_INLINE_WANTED);
    } else if (error == ENOMEM || error == ENOSPC || error == EAGAIN) {
        trial->shortage = error;
    }
}

static bool try_srq(const trial_t *trial)
{
    uct_verbs_survey_t *survey = trial->survey;
    struct ibv_srq_init_attr srq_attr = {.attr = {.max_wr = TRIAL_DEPTH, .max_sge = 1}};
    struct ibv_qp_init_attr attr = smallest_qp(trial, IBV_QPT_RC);
    int error;

    if (survey->adapter->attr.max_srq <= 0) {
        uct_verbs_note(&survey->facts, "srq", "no", "not advertised");
        return false;
    }
    attr.srq = ibv_create_srq(survey->adapter->pd, &srq_attr);
    if (attr.srq == NULL) {
        uct_verbs_note_refusal(survey, "srq", "ibv_create_srq", last_error());
        return false;
    }
    attr.cap.max_recv_wr = attr.cap.max_recv_sge = 0;
    attr.cap.max_inline_data = survey->rc_inline;
    error = try_qp(trial, &attr);
    ibv_destroy_srq(attr.srq);
    if (error != 0) {
        uct_verbs_note_refusal(survey, "srq", "ibv_create_qp on it", error);
        return false;
    }
    uct_verbs_note(&survey->facts, "srq", "yes",
                   "%d advertised; a trial made one, and an RC queue pair on it",
                   survey->adapter->attr.max_srq);
    return true;
}

static void try_sges(const trial_t *trial, enum ibv_qp_type type)
{
    uct_verbs_survey_t *survey = trial->survey;
    int advertised = survey->adapter->attr.max_sge;
    unsigned granted = 1;

    if (advertised > 1) {
        find_limit(trial, type, LIMIT_SGE, 1, (unsigned)advertised, &granted);
    }
    uct_verbs_note_number(&survey->facts, type == IBV_QPT_RC ? "rc_sge" : "ud_sge", granted,
                          "%d advertised; a trial was granted %u for sends and receives alike",
                          advertised, granted);
}

static void try_wr_api(const trial_t *trial, enum ibv_qp_type type)
{
    uct_verbs_survey_t *survey = trial->survey;
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = trial->cq,
        .recv_cq = trial->cq,
        .qp_type = type,
        .cap = smallest_qp(trial, type).cap,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = survey->adapter->pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND,
    };
    struct ibv_qp *qp = ibv_create_qp_ex(survey->adapter->context, &attr);

    if (qp == NULL) {
        uct_verbs_note(&survey->facts, "wr_api", "no", "a trial of ibv_create_qp_ex failed: %m");
        return;
    }
    if (ibv_qp_to_qp_ex(qp) != NULL) {
        uct_verbs_note(&survey->facts, "wr_api", "yes",
                       "a trial made a queue pair for ibv_wr_send");
    } else {
        uct_verbs_note(&survey->facts, "wr_api", "no", "a trial's queue pair lacked ibv_wr_send");
    }
    ibv_destroy_qp(qp);
}

bool uct_verbs_try_queues(uct_verbs_survey_t *survey, ucs_reason_t *why)
{
    unsigned lanes = survey->process->settings->lanes;
    trial_t trial = {
        .survey = survey,
        .cq = ibv_create_cq(survey->adapter->context, 2 * TRIAL_DEPTH, NULL, NULL, 0),
    };

    if (trial.cq == NULL) {
        uct_verbs_cannot("make a completion queue", last_error(), why);
        return false;
    }
    if (lanes & UCT_RC_LANES) {
        try_type(&trial, IBV_QPT_RC);
    }
    if (survey->rc.works) {
        try_sges(&trial, IBV_QPT_RC);
    }
    if (survey->rc.works && (lanes & 1U << UCS_LANE_RC)) {
        conclude(survey, &survey->srq, "SRQ", try_srq(&trial));
    } else {
        survey->srq.reason = survey->rc.reason;
        uct_verbs_note(&survey->facts, "srq", "not tried", "%d advertised, but the rc lane is out",
                       survey->adapter->attr.max_srq);
    }

    /* Even if TLS excludes it, since it may carry the set-up of RC. */
    try_type(&trial, IBV_QPT_UD);
    if (survey->ud.works) {
        try_sges(&trial, IBV_QPT_UD);
    }
    if (survey->rc.works || survey->ud.works) {
        try_wr_api(&trial, survey->rc.works ? IBV_QPT_RC : IBV_QPT_UD);
    }
    ibv_destroy_cq(trial.cq);

    if (!survey->rc.works && !survey->ud.works && trial.shortage != 0) {
        uct_verbs_cannot("make a queue pair", trial.shortage, why);
        return false;
    }
    return true;
}
