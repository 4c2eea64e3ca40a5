/* Open MPI 4 and 5, with their OpenSHMEM. */
#include "mca_files.h"
#include "mpi.h"
#include "variables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX    "OMPI_MCA_"
#define NAMES_MAX 4

/*
 * What the launchers pass to other hosts, besides OMPI_*. The documented mca_base_env_list is no
 * use, because version 4 refuses to start if the user adds -x. The first of these is the list in
 * which it collects the -x lines of parameter files.
 */
#define EXPORTS_4 PREFIX "mca_base_env_list_internal"
#define EXPORTS_5 "PMIX_MCA_pmdl_ompi_include_envars"

/* The first name is the one to set. The others are synonyms, which Open MPI reads later. */
static const struct {
    const char *value;
    const char *names[NAMES_MAX + 1];
} defaults[] = {
    {"ucx", {"pml"}},
    /* MPI_Win_allocate_shared needs sm, which at its priority of 100 would take other windows too.
     */
    {"ucx,sm", {"osc"}},
    {"101", {"osc_ucx_priority"}},
    /* Otherwise the UCX components stand back unless they see one vendor's adapters. */
    {"any", {"pml_ucx_tls", "opal_common_ucx_tls", "osc_ucx_tls", "spml_ucx_tls"}},
    {"any", {"pml_ucx_devices", "opal_common_ucx_devices", "osc_ucx_devices", "spml_ucx_devices"}},
};

#define NUM_DEFAULTS (sizeof(defaults) / sizeof(defaults[0]))

typedef struct choices {
    bool made[NUM_DEFAULTS]; /* by the user */
    bool ok;
} choices_t;

static void note_parameter(const char *name, void *arg)
{
    choices_t *choices = arg;

    for (size_t i = 0; i < NUM_DEFAULTS; i++) {
        for (const char *const *known = defaults[i].names; *known != NULL; known++) {
            choices->made[i] |= strcmp(name, *known) == 0;
        }
    }
}

/* The variable that holds the list hides what the files add to it. */
static void keep_export(const char *variable, void *arg)
{
    choices_t *choices = arg;

    choices->ok = choices->ok && run_append(EXPORTS_4, ';', variable);
}

static void note_environment(choices_t *choices)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        char name[64];

        if (sscanf(*entry, PREFIX "%63[^=]", name) == 1) {
            note_parameter(name, choices);
        }
    }
}

static bool export_settings(void)
{
    /* Appending may move the environment, but it keeps the order. */
    for (size_t i = 0; environ[i] != NULL; i++) {
        char name[128];

        if (strncmp(environ[i], "LANEWAY_", strlen("LANEWAY_")) == 0 &&
            sscanf(environ[i], "%127[^=]", name) == 1 && !run_append(EXPORTS_4, ';', name)) {
            return false;
        }
    }
    return run_append(EXPORTS_4, ';', "LD_PRELOAD") &&
           (getenv(EXPORTS_5) != NULL || run_set(EXPORTS_5, "OMPI_*")) &&
           run_append(EXPORTS_5, ',', "LD_PRELOAD") && run_append(EXPORTS_5, ',', "LANEWAY_*");
}

bool run_prepare_open_mpi(char *const *command)
{
    choices_t choices = {.ok = export_settings()};

    note_environment(&choices);
    run_mca_files_visit(command, &(run_mca_visitor_t){note_parameter, keep_export, &choices});

    for (size_t i = 0; i < NUM_DEFAULTS && choices.ok; i++) {
        char variable[64];

        snprintf(variable, sizeof(variable), PREFIX "%s", defaults[i].names[0]);
        choices.ok = choices.made[i] || run_set(variable, "%s", defaults[i].value);
    }
    return choices.ok;
}
