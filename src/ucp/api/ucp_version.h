/* The level of the UCP API that these headers describe and the library implements. */
#ifndef UCP_API_VERSION_H
#define UCP_API_VERSION_H

#include <ucs/sys/compiler_def.h>

#define UCP_API_MAJOR 1
#define UCP_API_MINOR 22

#define UCP_VERSION_MAJOR_SHIFT 24
#define UCP_VERSION_MINOR_SHIFT 16

/** Levels as numbers that compare, also in #if. */
#define UCP_VERSION(major, minor)                                                                  \
    ((major) * (1 << UCP_VERSION_MAJOR_SHIFT) + (minor) * (1 << UCP_VERSION_MINOR_SHIFT))
#define UCP_API_VERSION UCP_VERSION(UCP_API_MAJOR, UCP_API_MINOR)

UCS_API_BEGIN

/** The API level of the loaded library. laneway_version() gives its own release. */
void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number);

/** The same as text, in static storage. */
const char *ucp_get_version_string(void);

UCS_API_END

#endif
