/*
 * iWARP, imitated on RoCE's connection manager. There the driver connects the queue pair that
 * rdma_connect or rdma_accept names, and the application's own moves to RTR and RTS do nothing.
 */
#ifndef TEST_INTERPOSER_IWARP_H
#define TEST_INTERPOSER_IWARP_H

#include "qp.h"

#include <rdma/rdma_cma.h>

/* These return an errno. */

/** The application's ibv_modify_qp. */
int iwarp_modify(qp_record_t *qp, const struct ibv_qp_attr *attr, int mask);

/** The application's rdma_init_qp_attr. */
int iwarp_attributes(const struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask);

/** Takes @a qp to RTS. @a accepted is NULL on the side that dialled. */
int iwarp_connect(struct rdma_cm_id *id, qp_record_t *qp, const struct rdma_conn_param *accepted);

/** The connection has ended, and takes the queue pair with it. @a qp may be NULL. */
void iwarp_close(qp_record_t *qp);

#endif
