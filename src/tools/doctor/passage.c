/* What a path's trials say about packets, and whether it was meant to work. */
#include "findings.h"

#include <string.h>

/* Affinities. Each outweighs all that is below it. */
#define SAME_NAME    4
#define SAME_NETWORK 8

/* An RDMA lane asks the peer over TCP what has arrived, and says so in these words. */
static const struct {
    const char *words;
    doctor_answer_t small_out, small_back, full_size_out, full_size_back;
} rdma_verdicts[] = {
    {"full-size packets from here to the peer are lost", DOCTOR_YES, DOCTOR_YES, DOCTOR_NO,
     DOCTOR_UNKNOWN},
    {"full-size packets from the peer to here are lost", DOCTOR_YES, DOCTOR_YES, DOCTOR_YES,
     DOCTOR_NO},
    {"RDMA packets from here to the peer are lost", DOCTOR_NO, DOCTOR_UNKNOWN, DOCTOR_UNKNOWN,
     DOCTOR_UNKNOWN},
    {"RDMA packets from the peer to here are lost", DOCTOR_YES, DOCTOR_NO, DOCTOR_UNKNOWN,
     DOCTOR_UNKNOWN},
};

/* One packet that arrived outweighs any that did not. */
static void learn(doctor_answer_t *known, doctor_answer_t answer)
{
    if (*known != DOCTOR_YES && answer != DOCTOR_UNKNOWN) {
        *known = answer;
    }
}

static void learn_from_reason(doctor_passage_t *passage, doctor_side_t dialler, const char *reason)
{
    doctor_side_t target = doctor_other(dialler);

    for (size_t i = 0; i < sizeof(rdma_verdicts) / sizeof(*rdma_verdicts); i++) {
        if (strstr(reason, rdma_verdicts[i].words) != NULL) {
            learn(&passage->small[dialler], rdma_verdicts[i].small_out);
            learn(&passage->small[target], rdma_verdicts[i].small_back);
            learn(&passage->full_size[dialler], rdma_verdicts[i].full_size_out);
            learn(&passage->full_size[target], rdma_verdicts[i].full_size_back);
        }
    }
}

doctor_passage_t doctor_passage(const doctor_path_t *path)
{
    const doctor_packets_t *packets = &path->packets;
    /* Where TCP is known to pass, silence shows only that UDP is filtered. */
    bool tcp_passes = path->carries_control || strstr(path->plain[0].reason, "it connected") ||
                      strstr(path->plain[1].reason, "it connected");
    doctor_passage_t passage = {{DOCTOR_UNKNOWN}, {DOCTOR_UNKNOWN}};

    for (doctor_side_t side = 0; side < DOCTOR_SIDES; side++) {
        if (doctor_path_connects(path)) {
            passage.small[side] = passage.full_size[side] = DOCTOR_YES;
        } else if (packets->were_sent && packets->largest[side] > 0) {
            passage.small[side] = DOCTOR_YES;
            passage.full_size[side] =
                packets->largest[side] >= packets->full_size ? DOCTOR_YES : DOCTOR_NO;
        } else if (packets->were_sent) {
            passage.small[side] = tcp_passes ? DOCTOR_YES : DOCTOR_NO;
        } else {
            learn_from_reason(&passage, side, path->plain[side].reason);
        }
    }
    return passage;
}

/*
 * How surely two devices are meant for each other. That they connect counts least, because a host
 * answers for any of its addresses on any link.
 */
static unsigned affinity(const doctor_exam_t *exam, const doctor_path_t *path)
{
    const doctor_port_t *a = doctor_end(exam, path, DOCTOR_CLIENT);
    const doctor_port_t *b = doctor_end(exam, path, DOCTOR_SERVER);
    unsigned by_design =
        (a->network[0] != '\0' && strcmp(a->network, b->network) == 0 ? SAME_NETWORK : 0) +
        (strcmp(a->device, b->device) == 0 ? SAME_NAME : 0);

    if (by_design != 0) {
        return by_design;
    }

    doctor_passage_t passage = doctor_passage(path);

    return (unsigned)(passage.small[0] == DOCTOR_YES || passage.small[1] == DOCTOR_YES) +
           (path->plain[0].passed > DOCTOR_STEP_CONNECT) +
           (path->plain[1].passed > DOCTOR_STEP_CONNECT);
}

static bool has_likelier_rival(const doctor_exam_t *exam, const doctor_path_t *path)
{
    for (size_t i = 0; i < exam->path_count; i++) {
        const doctor_path_t *other = &exam->paths[i];

        if (other->is_expected &&
            (other->ports[0] == path->ports[0] || other->ports[1] == path->ports[1]) &&
            affinity(exam, other) > affinity(exam, path)) {
            return true;
        }
    }
    return false;
}

/* The likeliest pairs go first, since only one that is expected can excuse another. */
void doctor_find_expected_paths(doctor_exam_t *exam)
{
    for (int level = SAME_NETWORK + SAME_NAME; level >= 0; level--) {
        for (size_t i = 0; i < exam->path_count; i++) {
            doctor_path_t *path = &exam->paths[i];
            bool is_last_resort = doctor_end(exam, path, DOCTOR_CLIENT)->last_resort ||
                                  doctor_end(exam, path, DOCTOR_SERVER)->last_resort;

            if (affinity(exam, path) == (unsigned)level) {
                path->is_expected = (!is_last_resort || doctor_is_unreachable(exam)) &&
                                    !has_likelier_rival(exam, path);
            }
        }
    }
}
