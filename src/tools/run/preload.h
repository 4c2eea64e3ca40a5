#ifndef TOOLS_RUN_PRELOAD_H
#define TOOLS_RUN_PRELOAD_H

#include <stdbool.h>

/** Puts the library that this process loaded at the front of LD_PRELOAD. */
bool run_preload(void);

#endif
