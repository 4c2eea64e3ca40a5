#include "mca_files.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define BLANKS " \t\r\n"

/* The parameters whose values are lists of files. The first two replace the usual files. */
static const char *const list_parameters[] = {
    "mca_base_param_files",
    "mca_param_files",
    "mca_base_param_file_prefix",
    "mca_base_envar_file_prefix",
};

#define REPLACING_LISTS 2

/* Open MPI takes one dash or two. */
static bool is_option(const char *word, const char *name)
{
    return word[0] == '-' && strcmp(word + (word[1] == '-' ? 2 : 1), name) == 0;
}

static bool is_parameter_option(const char *word)
{
    return is_option(word, "mca") || is_option(word, "gmca") || is_option(word, "omca");
}

/* Cuts the next word out of @a rest, without its quotes. Returns NULL if there is none. */
static char *take_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS);
    char *from = word;
    char *to = word;
    char quote = '\0';

    if (*word == '\0' || *word == '#') {
        return NULL;
    }
    for (; *from != '\0' && (quote != '\0' || strchr(BLANKS, *from) == NULL); from++) {
        if (quote == '\0' && (*from == '"' || *from == '\'')) {
            quote = *from;
        } else if (*from == quote) {
            quote = '\0';
        } else {
            *to++ = *from;
        }
    }
    *rest = *from != '\0' ? from + 1 : from;
    *to = '\0';
    return word;
}

static void visit_line(char *line, const run_mca_visitor_t *visitor)
{
    char *word = take_word(&line);

    if (word != NULL && word[0] != '-') {
        *strchrnul(word, '=') = '\0';
        visitor->parameter(word, visitor->arg);
        return;
    }
    for (char *next; word != NULL && (next = take_word(&line)) != NULL; word = next) {
        if (is_parameter_option(word)) {
            visitor->parameter(next, visitor->arg);
        } else if (is_option(word, "x")) {
            visitor->exported(next, visitor->arg);
        }
    }
}

/* Open MPI complains of a file that it cannot read. Reading a pipe would empty it. */
static void visit_file(const char *path, const run_mca_visitor_t *visitor)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    char *line = NULL;
    size_t size = 0;

    if (file == NULL) {
        return;
    }
    while (getline(&line, &size, file) > 0) {
        visit_line(line, visitor);
    }
    free(line);
    fclose(file);
}

static void visit_list(const char *list, const run_mca_visitor_t *visitor)
{
    while (*list != '\0') {
        size_t length = strcspn(list, ",:");
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%.*s", (int)length, list);
        visit_file(path, visitor);
        list += length + (list[length] != '\0');
    }
}

/* The launcher's options win over the environment. */
static const char *value_of(const char *parameter, char *const *command)
{
    char variable[64];

    for (char *const *word = command; word[0] != NULL && word[1] != NULL; word++) {
        if (is_parameter_option(word[0]) && strcmp(word[1], parameter) == 0) {
            return word[2];
        }
    }
    snprintf(variable, sizeof(variable), "OMPI_MCA_%s", parameter);
    return getenv(variable);
}

void run_mca_files_visit(char *const *command, const run_mca_visitor_t *visitor)
{
    const char *home = getenv("HOME");

    for (size_t i = 0; i < sizeof(list_parameters) / sizeof(list_parameters[0]); i++) {
        const char *list = value_of(list_parameters[i], command);

        if (list != NULL) {
            visit_list(list, visitor);
            home = i < REPLACING_LISTS ? NULL : home;
        }
    }
    for (char *const *word = command; word[0] != NULL && word[1] != NULL; word++) {
        if (is_option(word[0], "tune") || is_option(word[0], "am")) {
            visit_list(word[1], visitor);
        } else if (is_parameter_option(word[0])) {
            visitor->parameter(word[1], visitor->arg);
        }
    }
    if (home != NULL) {
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s/.openmpi/mca-params.conf", home);
        visit_file(path, visitor);
    }
}
