/* Reading a list of byte ranges as one. */
#ifndef UCT_GATHER_H
#define UCT_GATHER_H

#include <ucs/sys/copy.h>

#include <sys/uio.h>

typedef struct uct_gather {
    const struct iovec *iov;
    size_t offset; /* into iov[0] */
} uct_gather_t;

typedef void uct_copy_t(void *to, const void *from, size_t length);

static UCS_ALWAYS_INLINE size_t uct_iov_length(const struct iovec *iov, unsigned count)
{
    size_t length = 0;

    for (unsigned i = 0; i < count; i++) {
        length += iov[i].iov_len;
    }
    return length;
}

/** Copies them all. The first is most often a header whose words have just been computed. */
static UCS_ALWAYS_INLINE void uct_gather_all_by(uct_copy_t *copy, char *to, const struct iovec *iov,
                                                unsigned count)
{
    for (unsigned i = 0; i < count; to += iov[i++].iov_len) {
        if (i == 0 && iov->iov_len <= UCS_CACHE_LINE && iov->iov_len % sizeof(uint64_t) == 0) {
            ucs_copy_some_words(to, iov->iov_base, iov->iov_len);
        } else {
            copy(to, iov[i].iov_base, iov[i].iov_len);
        }
    }
}

/** Copies out the next @a length bytes, which must exist. */
static UCS_ALWAYS_INLINE void uct_gather_copy_by(uct_copy_t *copy, uct_gather_t *from, char *to,
                                                 size_t length)
{
    while (length > 0) {
        size_t part = ucs_min(length, from->iov->iov_len - from->offset);

        if (part != 0) {
            copy(to, (const char *)from->iov->iov_base + from->offset, part);
        }
        to += part;
        length -= part;
        from->offset += part;
        if (from->offset == from->iov->iov_len) {
            from->iov++;
            from->offset = 0;
        }
    }
}

static UCS_ALWAYS_INLINE void uct_gather_copy(uct_gather_t *from, char *to, size_t length)
{
    uct_gather_copy_by(ucs_copy, from, to, length);
}

#endif
