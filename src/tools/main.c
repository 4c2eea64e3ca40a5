/* The laneway command: picks a subcommand and reports its error. */
#include "commands.h"
#include "error.h"
#include "json.h"

#include <laneway.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"doctor", "Find out what works between two hosts, and why the rest does not", tool_doctor},
    {"info", "Show devices, their capabilities, and settings", tool_info},
    {"perftest", "Measure latency and bandwidth between two processes", tool_perftest},
    {"run", "Run a UCP program on Laneway", tool_run},
};

#define NUM_COMMANDS (sizeof(commands) / sizeof(commands[0]))

static void print_usage(FILE *stream)
{
    fputs("Usage: laneway COMMAND [ARGUMENT...]\n"
          "       laneway --help | --version\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < NUM_COMMANDS; i++) {
        fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    }
    fputs("\n'laneway COMMAND --help' describes a command.\n", stream);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return TOOL_EXIT_USAGE;
    }

    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--version") == 0) {
        printf("laneway %s (UCP API %s)\n", laneway_version(), ucp_get_version_string());
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < NUM_COMMANDS; i++) {
        if (strcmp(name, commands[i].name) == 0) {
            return commands[i].run(argc - 1, argv + 1);
        }
    }

    tool_set_error("unknown command '%s'; see 'laneway --help'", name);
    return TOOL_EXIT_USAGE;
}

int main(int argc, char **argv)
{
    tool_json_init();

    int status = dispatch(argc, argv);

    if ((fflush(stdout) != 0 || ferror(stdout)) && tool_error()[0] == '\0') {
        tool_set_error("cannot write the output");
        status = EXIT_FAILURE;
    }
    if (tool_error()[0] != '\0') {
        tool_note("%s", tool_error());
    }
    return status;
}
