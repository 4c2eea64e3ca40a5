/* MPICH 4 and 5. Their launcher passes the whole environment to every host. */
#include "mpi.h"
#include "variables.h"

#include <stdlib.h>

#define SPELLINGS_MAX 6

/*
 * Of a variable's spellings, MPICH takes the last that is set. Setting the first lets the user's
 * win, whichever they give to the launcher.
 */
static const struct {
    const char *value;
    const char *spellings[SPELLINGS_MAX + 1];
} defaults[] = {
    {"ucx", {"MPICH_CH4_NETMOD", "MPIR_PARAM_CH4_NETMOD", "MPIR_CVAR_CH4_NETMOD"}},
    /* Otherwise ranks on one host use MPICH's own shared memory. */
    {"1",
     {"MPICH_NO_LOCAL", "MPIR_PARAM_NO_LOCAL", "MPIR_CVAR_NO_LOCAL", "MPICH_NOLOCAL",
      "MPIR_PARAM_NOLOCAL", "MPIR_CVAR_NOLOCAL"}},
};

bool run_prepare_mpich(void)
{
    for (size_t i = 0; i < sizeof(defaults) / sizeof(defaults[0]); i++) {
        const char *const *name = defaults[i].spellings;

        while (*name != NULL && getenv(*name) == NULL) {
            name++;
        }
        if (*name == NULL && !run_set(defaults[i].spellings[0], "%s", defaults[i].value)) {
            return false;
        }
    }
    return true;
}
