/*
 * The descriptors that the library owns. A forked child closes them all: a copy left open there
 * would hide its parent's death from every peer. Any thread may call these.
 */
#ifndef UCS_FD_H
#define UCS_FD_H

/**
 * Takes over @a fd, straight from the call that made it, and returns it. Passes a failed call's
 * -1 through with its errno.
 */
int ucs_fd_own(int fd);

/** Closes an owned descriptor; ignores -1. Keeps errno. */
void ucs_fd_close(int fd);

/** For an error message: the limit behind @a error, such as " (see ulimit -n)", or "". */
const char *ucs_fd_limit_hint(int error);

#endif
