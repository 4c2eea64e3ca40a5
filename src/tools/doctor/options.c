#include "options.h"

#include "talk.h"

#include <tools/error.h>
#include <tools/pair/net.h>

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_PORT     13339
#define DEFAULT_PATIENCE 3

enum {
    OPTION_HOST = 1, /* as getopt_long() hands over an argument that is no option */
    OPTION_BIND = 256,
    OPTION_JSON,
    OPTION_LOCAL,
    OPTION_SERVER,
    OPTION_TIMEOUT
};

static const struct option long_options[] = {
    {"bind", required_argument, NULL, OPTION_BIND},
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, OPTION_JSON},
    {"local", no_argument, NULL, OPTION_LOCAL},
    {"server", no_argument, NULL, OPTION_SERVER},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {0},
};

void doctor_options_print_help(void)
{
    puts("Usage: laneway doctor [--json]                    check this host\n"
         "       laneway doctor --server [OPTION...]        wait for one client\n"
         "       laneway doctor HOST [OPTION...]            try every path to that server\n"
         "       laneway doctor --local [OPTION...]         both sides on this host\n\n"
         "Shows what works and how fast, the lane that Laneway will choose, and for each failure\n"
         "the likely cause and its remedy. Run it with the settings of the program that fails.\n\n"
         "  -p PORT            the server's TCP port (13339); a server given 0 picks one\n"
         "  --bind ADDRESS     the address that the server listens on (all)\n"
         "  --timeout SECONDS  how long a path gets to answer (3)\n"
         "  --json             JSON\n\n"
         "Exit status: 0 healthy, 3 degraded, 4 unreachable; 1 if the examination itself failed,\n"
         "and 2 for a bad command line.");
}

static bool parse_patience(const char *text, unsigned *patience)
{
    unsigned long seconds = strtoul(text, NULL, 10);

    *patience = (unsigned)seconds;
    return (text[strspn(text, "0123456789")] == '\0' && seconds >= 1 &&
            seconds <= DOCTOR_PATIENCE_MAX) ||
           tool_fail("bad value '%s' for --timeout: expected whole seconds, from 1 to %d", text,
                     DOCTOR_PATIENCE_MAX);
}

static bool parse_option(int option, const char *word, doctor_options_t *options)
{
    switch (option) {
    case OPTION_HOST:
        if (options->host != NULL) {
            return tool_fail("unexpected argument '%s' after the host", optarg);
        }
        options->host = optarg;
        return true;
    case OPTION_BIND:
        options->bind_address = optarg;
        return true;
    case OPTION_TIMEOUT:
        return parse_patience(optarg, &options->patience);
    case 'p':
        return tool_net_parse_port(optarg, &options->port);
    case ':':
        return tool_fail("option '%s' needs a value", word);
    case '?':
        return tool_fail("unknown option '%s'; see 'laneway doctor --help'", word);
    default:
        options->server |= option == OPTION_SERVER;
        options->local |= option == OPTION_LOCAL;
        options->json |= option == OPTION_JSON;
        options->help |= option == 'h';
        return true;
    }
}

static bool check_combination(const doctor_options_t *options, bool has_port, bool has_timeout)
{
    bool is_client = options->host != NULL;

    if (is_client + options->server + options->local > 1) {
        return tool_fail("give only one of a host, --server and --local");
    }
    if (options->bind_address != NULL && !options->server) {
        return tool_fail("--bind needs --server");
    }
    if (has_port && !is_client && !options->server) {
        return tool_fail("-p needs a host or --server");
    }
    if (is_client && options->port == 0) {
        return tool_fail("a client needs the server's port, not 0");
    }
    if (has_timeout && !is_client && !options->local) {
        return tool_fail("--timeout needs a host or --local");
    }
    return !(options->json && options->server) ||
           tool_fail("--json belongs to the client, which prints the report");
}

bool doctor_options_parse(int argc, char **argv, doctor_options_t *options)
{
    bool has_timeout = false;
    bool has_port = false;
    int option;

    *options = (doctor_options_t){.port = DEFAULT_PORT, .patience = DEFAULT_PATIENCE};
    while ((option = getopt_long(argc, argv, "-:p:h", long_options, NULL)) != -1) {
        char letter[] = {'-', (char)optopt, '\0'};
        bool is_letter = option == '?' && optopt > 0 && optopt < OPTION_BIND;

        if (!parse_option(option, is_letter ? letter : argv[optind - 1], options)) {
            return false;
        }
        has_port |= option == 'p';
        has_timeout |= option == OPTION_TIMEOUT;
    }
    if (optind < argc) {
        return tool_fail("unexpected argument '%s' after '--'", argv[optind]);
    }
    return options->help || check_combination(options, has_port, has_timeout);
}
