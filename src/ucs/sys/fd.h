/*
 * The descriptors that the library owns. A forked child closes them all: a copy left open there
 * would hide its parent's death from every peer. Any thread may call these.
 */
#ifndef UCS_FD_H
#define UCS_FD_H

/**
 * Runs @a call, which makes a descriptor and must not block, with forks held off. Yields the
 * descriptor, now owned, or -1 with errno set.
 */
#define ucs_fd_own(call) (ucs_fd_hold_forks(), ucs_fd_record(call))

void ucs_fd_hold_forks(void);
int ucs_fd_record(int fd);

/** Closes an owned descriptor; ignores -1. Keeps errno. */
void ucs_fd_close(int fd);

/**
 * For a descriptor that another library made and will close: a forked child closes it all the same,
 * unless memory is short. Disown it before that library closes it. Both ignore -1 and keep errno.
 */
void ucs_fd_adopt(int fd);
void ucs_fd_disown(int fd);

/** For an error message: the limit behind @a error, such as " (see ulimit -n)", or "". */
const char *ucs_fd_limit_hint(int error);

#endif
