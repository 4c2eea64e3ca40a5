/*
 * The user's own files of Open MPI parameters. A variable would override them, so the tool has to
 * know what they set. The system's file is not among them: distributions ban UCX there.
 */
#ifndef TOOLS_RUN_MCA_FILES_H
#define TOOLS_RUN_MCA_FILES_H

typedef struct run_mca_visitor {
    /** For "NAME = value" and "--mca NAME value". */
    void (*parameter)(const char *name, void *arg);
    /** For "-x NAME" and "-x NAME=value"; it gets what follows the "-x". */
    void (*exported)(const char *variable, void *arg);
    void *arg;
} run_mca_visitor_t;

/**
 * Visits the files that the environment or @a command names, the one in the home folder, and the
 * parameters in @a command itself.
 */
void run_mca_files_visit(char *const *command, const run_mca_visitor_t *visitor);

#endif
