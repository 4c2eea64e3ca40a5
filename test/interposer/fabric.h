/*
 * Addresses as the imitated device shows them, and the real RoCE v2 paths behind them.
 *
 * InfiniBand and EFA run over the port's first IPv4 address, which their GIDs end in; a LID is its
 * low 14 bits. Kinds of traffic that could not meet are kept apart by offsets to their packet
 * sequence numbers and Q_Keys. A datagram's ECN bits say whether it is RoCE v1.
 */
#ifndef TEST_INTERPOSER_FABRIC_H
#define TEST_INTERPOSER_FABRIC_H

#include "interposer.h"

#include <infiniband/verbs.h>

#include <stdbool.h>

#define GRH_SIZE 40
#define GARBAGE  0xa5
#define LID_MASK 0x3fffU

/** The port's first IPv4 entry in the real table. */
bool gid_find_ipv4(struct ibv_context *context, uint32_t port, struct ibv_gid_entry *entry);

/** The real entry behind a presented RoCE index, and whether that shows it as v1. */
bool gid_real_index(uint32_t index, uint32_t *real_index, bool *is_v1);

/** The presented index that rdma_cm would choose for a real RoCE entry. */
uint32_t gid_presented_index(uint32_t real_index);

/** The last four bytes of a GID, in host order. */
uint32_t gid_ipv4(const union ibv_gid *gid);

/** Whether a GID has the form that this InfiniBand or EFA device gives its own. */
bool gid_is_native(const union ibv_gid *gid);

/** Turns the application's path into a real one, or returns an errno. */
int path_translate(struct ibv_context *context, struct ibv_ah_attr *path, bool *is_v1);
void path_record(interposer_paths_t *paths, const struct ibv_ah_attr *path);

uint32_t fabric_psn_offset(bool is_v1);
uint32_t fabric_qkey(uint32_t qkey);

/** Rewrites a received datagram's header and completion. False if it could not have arrived. */
bool fabric_receive(struct ibv_wc *wc, uint8_t grh[GRH_SIZE]);

#endif
