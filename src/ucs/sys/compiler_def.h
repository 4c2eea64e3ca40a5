/* Small macros that the public headers, and programs written for UCP, rely on. */
#ifndef UCS_SYS_COMPILER_DEF_H
#define UCS_SYS_COMPILER_DEF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS   }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

/* The library exports the functions declared between these two, and hides all others. */
#define UCS_API_BEGIN BEGIN_C_DECLS _Pragma("GCC visibility push(default)")
#define UCS_API_END   _Pragma("GCC visibility pop") END_C_DECLS

#define UCS_BIT(index) (1UL << (index))

/** The lowest @a count bits set, for a count from 0 to 64. */
#define UCS_MASK(count) ((count) < 64 ? UCS_BIT((count) % 64) - 1 : ~0UL)

#define UCS_PTR_BYTE_OFFSET(pointer, bytes) ((void *)((char *)(pointer) + (ptrdiff_t)(bytes)))
#define UCS_PTR_BYTE_DIFF(from, to)         ((const char *)(to) - (const char *)(from))

#define UCS_S_PACKED __attribute__((__packed__))
#define UCS_V_UNUSED __attribute__((__unused__))

#endif
