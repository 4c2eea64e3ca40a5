/* uthash, set up so that it never exits the process. Include this instead of uthash.h. */
#ifndef UCS_HASH_H
#define UCS_HASH_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/** Whether the HASH_ADD of @a item, through its `hh` member, ran out of memory. */
#define ucs_hash_add_failed(item) ((item)->hh.tbl == NULL)

#endif
