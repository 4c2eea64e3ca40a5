/* Datatypes say how a call's buffer and count turn into the bytes of a message. */
#ifndef UCP_API_DATATYPE_H
#define UCP_API_DATATYPE_H

#include <ucp/api/ucp_def.h>

UCS_API_BEGIN

/** A ucp_datatype_t keeps its class in the low bits, and the class's own data above them. */
enum ucp_dt_type {
    UCP_DATATYPE_CONTIG = 0,
    UCP_DATATYPE_STRIDED = 1,
    UCP_DATATYPE_IOV = 2,
    UCP_DATATYPE_SGL = 4,
    UCP_DATATYPE_GENERIC = 7,

    UCP_DATATYPE_SHIFT = 3,
    UCP_DATATYPE_CLASS_MASK = UCS_MASK(UCP_DATATYPE_SHIFT)
};

/** The buffer is an array of elements of @a element_size bytes each. */
#define ucp_dt_make_contig(element_size)                                                           \
    (UCP_DATATYPE_CONTIG + ((ucp_datatype_t)(element_size) << UCP_DATATYPE_SHIFT))

/** The buffer is an array of ucp_dt_iov_t, which stays borrowed like the data itself. */
#define ucp_dt_make_iov() ((ucp_datatype_t)UCP_DATATYPE_IOV)

typedef struct ucp_dt_iov {
    void *buffer;
    size_t length; /**< Bytes; may be 0. */
} ucp_dt_iov_t;

/** A layout that the program packs itself. These run only inside the program's own calls. */
typedef struct ucp_generic_dt_ops {
    /** Begins a send and returns the state that the calls below receive. */
    void *(*start_pack)(void *context, const void *buffer, size_t count);
    /** Begins a receive, likewise. */
    void *(*start_unpack)(void *context, void *buffer, size_t count);
    /** The length in bytes of the whole packed form. */
    size_t (*packed_size)(void *state);
    /** Writes up to @a max_length packed bytes, starting at @a offset, and returns how many. */
    size_t (*pack)(void *state, size_t offset, void *dest, size_t max_length);
    /** Takes in @a length packed bytes that start at @a offset. An error fails the receive. */
    ucs_status_t (*unpack)(void *state, size_t offset, const void *src, size_t length);
    /** Runs exactly once for each start. */
    void (*finish)(void *state);
} ucp_generic_dt_ops_t;

/** Copies @a ops. Free the result with ucp_dt_destroy() once no operation uses it. */
ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p);

/** Frees a generic datatype. Does nothing for the other classes. */
void ucp_dt_destroy(ucp_datatype_t datatype);

enum ucp_datatype_attr_field {
    UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = UCS_BIT(0),
    UCP_DATATYPE_ATTR_FIELD_BUFFER = UCS_BIT(1),
    UCP_DATATYPE_ATTR_FIELD_COUNT = UCS_BIT(2)
};

typedef struct ucp_datatype_attr {
    uint64_t field_mask; /**< ucp_datatype_attr_field bits. */
    size_t packed_size;
    const void *buffer; /**< Input; NULL if not given. An IOV needs it. */
    size_t count;       /**< Input; 1 if not given. */
} ucp_datatype_attr_t;

/** Gives the length of the message that a send of this buffer, count and datatype would make. */
ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr);

/* Scatter-gather lists belong to the API level. The library does not accept them. */
#define ucp_dt_make_sgl() ((ucp_datatype_t)UCP_DATATYPE_SGL)

enum ucp_dt_local_sgl_field {
    UCP_DT_LOCAL_SGL_FIELD_BUFFERS = UCS_BIT(0),
    UCP_DT_LOCAL_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_LOCAL_SGL_FIELD_MEMHS = UCS_BIT(2),
    UCP_DT_LOCAL_SGL_FIELD_COUNTS = UCS_BIT(3),
    UCP_DT_LOCAL_SGL_FIELD_STRIDES = UCS_BIT(4)
};

typedef struct {
    uint64_t field_mask; /**< ucp_dt_local_sgl_field bits. */
    void *const *buffers;
    const size_t *lengths;
    const ucp_mem_h *memhs;
    const size_t *counts;
    const size_t *strides;
} ucp_dt_local_sgl_t;

enum ucp_dt_remote_sgl_field {
    UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = UCS_BIT(0),
    UCP_DT_REMOTE_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_REMOTE_SGL_FIELD_RKEYS = UCS_BIT(2)
};

typedef struct {
    uint64_t field_mask; /**< ucp_dt_remote_sgl_field bits. */
    const uint64_t *remote_addrs;
    const size_t *lengths;
    const ucp_rkey_h *rkeys;
} ucp_dt_remote_sgl_t;

UCS_API_END

#endif
