/*
 * Bare UDP packets between two interfaces. A TCP connection that fails cannot tell which way
 * packets are lost, or from what size on; these can.
 */
#ifndef DOCTOR_PACKETS_H
#define DOCTOR_PACKETS_H

#include "talk.h"

typedef struct doctor_packets {
    bool were_sent;                 /* Both sides had a socket and a route. */
    unsigned full_size;             /* The smaller of the two MTUs */
    unsigned largest[DOCTOR_SIDES]; /* Of the IP packets from that side that arrived; else 0 */
} doctor_packets_t;

/** Plays this side's part. @a ports are each side's. False if the conversation has broken down. */
bool doctor_send_packets(doctor_talk_t *talk, const unsigned ports[DOCTOR_SIDES],
                         doctor_packets_t *packets);

#endif
