#include "options.h"

#include <tools/error.h>
#include <tools/pair/net.h>

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_PORT   13337
#define DEFAULT_SIZE   8
#define DEFAULT_FACTOR 2

enum {
    OPTION_BIND = 256,
    OPTION_BATCH,
    OPTION_JSON,
    OPTION_LOCAL,
    OPTION_PROTOCOL,
    OPTION_QUEUED,
    OPTION_SWEEP,
    OPTION_VERIFY,
    OPTION_COUNT
};

static const struct option long_options[] = {
    {"batch", required_argument, NULL, OPTION_BATCH},
    {"bind", required_argument, NULL, OPTION_BIND},
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, OPTION_JSON},
    {"local", no_argument, NULL, OPTION_LOCAL},
    {"protocol", required_argument, NULL, OPTION_PROTOCOL},
    {"queued", no_argument, NULL, OPTION_QUEUED},
    {"sweep", required_argument, NULL, OPTION_SWEEP},
    {"verify", no_argument, NULL, OPTION_VERIFY},
    {NULL, 0, NULL, 0},
};

void perf_options_print_help(void)
{
    puts("Usage: laneway perftest [OPTION...]                   wait for one client\n"
         "       laneway perftest HOST -t TEST [OPTION...]      measure against HOST\n"
         "       laneway perftest --local -t TEST [OPTION...]   start both sides here\n\n"
         "What to measure (the client decides):\n"
         "  -t TEST          one of the tests below\n"
         "  -s SIZE[,SIZE]   message size, with k, M or G; a list is scattered (8)\n"
         "  --sweep MIN:MAX[:FACTOR]\n"
         "                   sizes from MIN up to MAX, each FACTOR times the last (2)\n"
         "  -n COUNT         iterations (by size, at most 1000000)\n"
         "  -w COUNT         warm-up iterations (a tenth of -n, at most 10000)\n"
         "  -O COUNT         operations in flight (32 in a stream, else 1)\n"
         "  -T COUNT         threads that share the worker; each does all iterations (1)\n"
         "  -E poll|sleep    wait by spinning, or asleep on the worker's descriptor (poll)\n"
         "  -H SIZE          header of an active message, on top of its size (0)\n"
         "  --protocol auto|eager|rndv\n"
         "                   how active messages are sent (auto)\n"
         "  -m TYPE[,TYPE]   memory of the sender and the receiver: host, cuda or\n"
         "                   cuda-managed (host, but cuda for a kernel's puts)\n"
         "  --batch COUNT    puts that a kernel starts before each flush (512)\n"
         "  --queued         a kernel uses the host's queue even if it could map the peer\n"
         "  -e               create endpoints with peer error handling\n"
         "  --verify         check every payload and atomic result\n\n"
         "Where:\n"
         "  -c CPU[,CPU]     run on these CPUs; with --local, the client's and the server's\n"
         "  -p PORT          the server's TCP port (13337); a server given 0 picks one\n"
         "  --bind ADDRESS   the address that the server listens on (all)\n\n"
         "Output:\n"
         "  -f               no progress lines\n"
         "  -v               CSV\n"
         "  --json           JSON\n\n"
         "Tests:");
    perf_tests_print(stdout);
}

/* Reads one number at *cursor and moves past it. A size may end in k, M or G. */
static bool scan_number(const char **cursor, bool is_size, uint64_t *value)
{
    static const char units[] = "kmg";
    char *end;

    if (!isdigit((unsigned char)**cursor)) {
        return false;
    }
    errno = 0;
    *value = strtoull(*cursor, &end, 10);

    unsigned shift = 0;
    const char *unit = is_size && *end != '\0' ? strchr(units, tolower((unsigned char)*end)) : NULL;
    if (unit != NULL) {
        shift = 10 * (unsigned)(unit - units + 1);
        end++;
    }
    if (errno != 0 || *value > (uint64_t)INT64_MAX >> shift) {
        return false;
    }
    *value <<= shift;
    *cursor = end;
    return true;
}

/* Returns how many numbers the list has; 0 if it is malformed or has more than @a capacity. */
static size_t scan_list(const char *text, char separator, bool are_sizes, uint64_t *values,
                        size_t capacity)
{
    for (size_t count = 0; count < capacity && scan_number(&text, are_sizes, &values[count]);) {
        count++;
        if (*text == '\0') {
            return count;
        }
        if (*text++ != separator) {
            break;
        }
    }
    return 0;
}

static bool bad_value(const char *option, const char *text, const char *expected)
{
    return tool_fail("bad value '%s' for %s: expected %s", text, option, expected);
}

static bool parse_count(const char *option, const char *text, uint64_t *value)
{
    return scan_list(text, ',', false, value, 1) == 1 || bad_value(option, text, "a whole number");
}

static bool parse_header_size(const char *text, uint64_t *value)
{
    return scan_list(text, ',', true, value, 1) == 1 || bad_value("-H", text, "a size");
}

static bool find_name(const char *text, const char *const *names, size_t count, uint64_t *index)
{
    for (*index = 0; *index < count; ++*index) {
        if (strcmp(text, names[*index]) == 0) {
            return true;
        }
    }
    return false;
}

static bool parse_sizes(const char *text, perf_plan_t *plan)
{
    size_t count = scan_list(text, ',', true, plan->pieces, PERF_MAX_PIECES);

    if (count == 0) {
        return bad_value("-s", text, "a size such as 8, 64k or 1M, or a list of up to 256");
    }

    /* A total that wraps around is caught when the pieces are checked one by one. */
    plan->min_size = 0;
    for (size_t i = 0; i < count; i++) {
        plan->min_size += plan->pieces[i];
    }
    plan->max_size = plan->min_size;
    plan->num_pieces = count > 1 ? count : 0;
    return true;
}

static bool parse_sweep(const char *text, perf_plan_t *plan)
{
    uint64_t values[3] = {0, 0, DEFAULT_FACTOR};

    if (scan_list(text, ':', true, values, 3) < 2) {
        return bad_value("--sweep", text, "MIN:MAX[:FACTOR], such as 8:1M");
    }
    plan->min_size = values[0];
    plan->max_size = values[1];
    plan->factor = values[2];
    return true;
}

static bool parse_cpus(const char *text, perf_cpus_t *cpus)
{
    cpus->count = scan_list(text, ',', false, cpus->ids, PERF_MAX_CPUS);
    return cpus->count > 0 || bad_value("-c", text, "CPU numbers, such as 2 or 2,3");
}

static bool find_memory_type(const char *text, size_t length, uint64_t *type)
{
    char name[32];

    snprintf(name, sizeof(name), "%.*s", (int)length, text);
    return find_name(name, perf_memory_names, PERF_NUM_MEMORY_TYPES, type);
}

static bool parse_memory_types(const char *text, perf_plan_t *plan)
{
    const size_t length = strcspn(text, ",");
    const char *second = text[length] == ',' ? text + length + 1 : text;

    return (find_memory_type(text, length, &plan->from) &&
            find_memory_type(second, strlen(second), &plan->to)) ||
           bad_value("-m", text, "host, cuda or cuda-managed, or two of them");
}

static bool parse_option(int option, const char *text, perf_options_t *options)
{
    perf_plan_t *plan = &options->plan;

    switch (option) {
    case 't':
        plan->test = perf_test_find(text);
        return plan->test != NULL;
    case 's':
        return parse_sizes(text, plan);
    case OPTION_SWEEP:
        return parse_sweep(text, plan);
    case 'n':
        return parse_count("-n", text, &plan->iterations);
    case 'w':
        return parse_count("-w", text, &plan->warmup);
    case 'O':
        return parse_count("-O", text, &plan->outstanding);
    case OPTION_BATCH:
        return parse_count("--batch", text, &plan->outstanding);
    case 'T':
        return parse_count("-T", text, &plan->threads);
    case 'E':
        return find_name(text, perf_wait_names, 2, &plan->sleeps) ||
               bad_value("-E", text, "poll or sleep");
    case 'H':
        return parse_header_size(text, &plan->header_size);
    case OPTION_PROTOCOL:
        return find_name(text, perf_protocol_names, PERF_NUM_PROTOCOLS, &plan->protocol) ||
               bad_value("--protocol", text, "auto, eager or rndv");
    case 'm':
        return parse_memory_types(text, plan);
    case 'c':
        return parse_cpus(text, &options->cpus);
    case 'p':
        return tool_net_parse_port(text, &options->port);
    case OPTION_BIND:
        options->bind_address = text;
        return true;
    default: /* a switch: being given is all there is to it */
        return true;
    }
}

static bool refuse_option(int option, const char *word)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    bool is_long = strncmp(word, "--", 2) == 0 && (optopt == 0 || optopt >= OPTION_BIND);
    const char *name = is_long ? word : letter;

    if (option == ':') {
        return tool_fail("option '%s' needs a value", name);
    }
    return tool_fail("unknown option '%s'; see 'laneway perftest --help'", name);
}

static bool check_combination(const perf_options_t *options, const bool given[OPTION_COUNT])
{
    bool is_client = options->host != NULL;

    if (given['s'] && given[OPTION_SWEEP]) {
        return tool_fail("-s and --sweep cannot be combined");
    }
    if (given['O'] && given[OPTION_BATCH]) {
        return tool_fail("-O and --batch cannot be combined");
    }
    if (given['v'] && given[OPTION_JSON]) {
        return tool_fail("-v and --json cannot be combined");
    }
    if (options->local && (is_client || given['p'])) {
        return tool_fail("--local takes no host or port");
    }
    if (options->local && options->cpus.count > 2 && options->plan.threads == 1) {
        return tool_fail("with --local, -c takes two CPUs at most unless -T is given: "
                         "the client's and the server's");
    }
    if (given[OPTION_BIND] && (is_client || options->local)) {
        return tool_fail("--bind is for the server only");
    }
    return !is_client || options->port != 0 || tool_fail("a client cannot use port 0");
}

static bool finish_plan(perf_plan_t *plan, const bool given[OPTION_COUNT])
{
    if (plan->test == NULL) {
        return tool_fail("choose a test with -t; 'laneway perftest --help' lists them");
    }
    if (given[OPTION_BATCH] && plan->test->client != perf_kernel_put_stream) {
        return tool_fail("--batch is for kernel_put_bw, not for %s", plan->test->name);
    }
    if (!given['m'] && plan->test->client_kernel != NULL) {
        plan->from = plan->to = PERF_MEMORY_CUDA;
    }
    if (plan->outstanding == 0 || plan->test->ping_pong) {
        plan->outstanding = plan->test->outstanding;
    }
    return perf_plan_check(plan);
}

bool perf_options_parse(int argc, char **argv, perf_options_t *options)
{
    bool given[OPTION_COUNT] = {false};
    int option;

    *options = (perf_options_t){.port = DEFAULT_PORT,
                                .plan = {.min_size = DEFAULT_SIZE,
                                         .max_size = DEFAULT_SIZE,
                                         .factor = DEFAULT_FACTOR,
                                         .iterations = PERF_AUTO,
                                         .warmup = PERF_AUTO,
                                         .threads = 1}};

    /* The leading '-' hands over the host in its place, as option 1, whatever the environment. */
    static const char letters[] = "-:t:s:n:w:O:T:E:H:c:p:m:efvh";
    while ((option = getopt_long(argc, argv, letters, long_options, NULL)) != -1) {
        if (option == '?' || option == ':') {
            return refuse_option(option, argv[optind - 1]);
        }
        if (option == 1) {
            if (options->host != NULL) {
                return tool_fail("unexpected argument '%s' after the host", optarg);
            }
            options->host = optarg;
        } else if (!parse_option(option, optarg, options)) {
            return false;
        }
        given[option] = true;
    }
    if (optind < argc) {
        return tool_fail("unexpected argument '%s' after '--'", argv[optind]);
    }

    options->help = given['h'];
    options->local = given[OPTION_LOCAL];
    options->final_only = given['f'];
    options->plan.verify = given[OPTION_VERIFY];
    options->plan.queued = given[OPTION_QUEUED];
    options->plan.error_handling = given['e'];
    if (given['v'] || given[OPTION_JSON]) {
        options->format = given['v'] ? PERF_FORMAT_CSV : PERF_FORMAT_JSON;
    }

    bool is_server = options->host == NULL && !options->local;
    return options->help ||
           (check_combination(options, given) && (is_server || finish_plan(&options->plan, given)));
}
