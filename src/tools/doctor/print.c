/* The report as text. */
#include "report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINE_WIDTH 100
#define MIB        (1024.0 * 1024.0)

typedef enum colour {
    PLAIN = 0,
    RED = 31,
    GREEN = 32,
    YELLOW = 33
} colour_t;

static const struct {
    const char *key;
    const char *heading;
} checks[] = {{"connect", "Connect"}, {"small", "Small "}, {"full_size", "Full  "},
              {"put", "Put   "},      {"get", "Get   "},   {"gpu", "GPU   "}};

#define NUM_CHECKS (sizeof(checks) / sizeof(checks[0]))

static bool has_colour(void)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");

    return isatty(STDOUT_FILENO) && (refusal == NULL || refusal[0] == '\0') &&
           (terminal == NULL || strcmp(terminal, "dumb") != 0);
}

static void print_in(colour_t colour, int width, const char *text)
{
    if (colour != PLAIN && has_colour()) {
        printf("\033[%dm%-*s\033[0m", colour, width, text);
    } else {
        printf("%-*s", width, text);
    }
}

static bool is_set(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Breaks at spaces, but not inside a quoted command, which the user may want to copy. */
static void print_wrapped(int indent, const char *text)
{
    int column = indent;

    while (*text != '\0') {
        const char *close = text[0] == '\'' ? strchr(text + 1, '\'') : NULL;
        const char *from = close != NULL ? close : text;
        int length = (int)(from - text + (ptrdiff_t)strcspn(from, " "));

        if (column > indent) {
            bool fits = column + 1 + length <= LINE_WIDTH;

            printf("%s%*s", fits ? " " : "\n", fits ? 0 : indent, "");
            column = fits ? column + 1 : indent;
        }
        column += printf("%.*s", length, text);
        text += length + strspn(text + length, " ");
    }
    putchar('\n');
}

static void print_host(const json_t *host)
{
    const json_t *devices = json_object_get(host, "devices");
    const char *role = tool_json_get_text(host, "role");

    printf("%s %s, Laneway %s%s\n",
           strcmp(role, "client") == 0   ? "Client"
           : strcmp(role, "server") == 0 ? "Server"
                                         : "Host",
           tool_json_get_text(host, "name"), tool_json_get_text(host, "version"),
           is_set(host, "gpu") ? ", with a GPU" : "");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        bool usable = is_set(device, "usable");
        const char *detail = tool_json_get_text(device, usable ? "address" : "reason");

        fputs("  ", stdout);
        print_in(usable ? GREEN : PLAIN, 8, usable ? "usable" : "not used");
        printf("  %s/%s%s%s\n", tool_json_get_text(device, "lane"),
               tool_json_get_text(device, "device"),
               detail[0] == '\0' ? ""
               : usable          ? " "
                                 : ": ",
               detail);
    }
    putchar('\n');
}

/* The client's end comes first, and the arrow shows who dials and sends. */
static int name_path(const json_t *path, char *text, size_t size)
{
    bool is_outward = strcmp(tool_json_get_text(path, "from"), "client") == 0;

    return snprintf(
        text, size, "%s/%s %s %s%s", tool_json_get_text(path, is_outward ? "lane" : "peer_lane"),
        tool_json_get_text(path, is_outward ? "device" : "peer_device"), is_outward ? "->" : "<-",
        tool_json_get_text(path, is_outward ? "peer_device" : "device"),
        is_set(path, "traffic_class") ? " with class" : "");
}

static void print_path(const json_t *path, int width, size_t check_count)
{
    bool is_expected = is_set(path, "expected");
    char name[256];

    name_path(path, name, sizeof(name));
    printf("%-*s", width, name);
    for (size_t i = 0; i < check_count; i++) {
        const char *result = tool_json_get_text(json_object_get(path, "checks"), checks[i].key);
        int column = (int)strlen(checks[i].heading);

        fputs("  ", stdout);
        if (strcmp(result, "failed") == 0) {
            print_in(is_expected ? RED : PLAIN, column, is_expected ? "FAILED" : "no");
        } else {
            bool is_ok = strcmp(result, "ok") == 0;

            print_in(is_ok ? GREEN : PLAIN, column, is_ok ? "ok" : "-");
        }
    }
    if (tool_json_get_number(path, "bytes_per_second") > 0) {
        printf("  %10.2f  %8.0f", tool_json_get_number(path, "latency_us"),
               tool_json_get_number(path, "bytes_per_second") / MIB);
    }
    if (tool_json_get_text(path, "gpu_path")[0] != '\0') {
        printf("  GPU by %s", tool_json_get_text(path, "gpu_path"));
    }
    puts(is_expected || is_set(path, "works") ? "" : "  not on one network, it seems");
}

static void print_paths(const json_t *report)
{
    static const char heading[] = "Client, server";
    const json_t *paths = json_object_get(report, "paths");
    const json_t *hosts = json_object_get(report, "hosts");
    bool has_gpu =
        is_set(json_array_get(hosts, 0), "gpu") || is_set(json_array_get(hosts, 1), "gpu");
    size_t check_count = has_gpu ? NUM_CHECKS : NUM_CHECKS - 1;
    int width = (int)strlen(heading);

    if (json_array_size(paths) == 0) {
        return;
    }
    for (size_t i = 0; i < json_array_size(paths); i++) {
        int length = name_path(json_array_get(paths, i), NULL, 0);

        width = length > width ? length : width;
    }
    printf("%-*s", width, heading);
    for (size_t i = 0; i < check_count; i++) {
        printf("  %s", checks[i].heading);
    }
    puts("  Latency us     MiB/s");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        print_path(json_array_get(paths, i), width, check_count);
    }
    putchar('\n');
}

static void print_chosen(const json_t *chosen)
{
    const char *remote = tool_json_get_text(chosen, "remote");

    printf("When the %s dials, ", tool_json_get_text(chosen, "from"));
    if (is_set(chosen, "works")) {
        printf("Laneway chooses %s/%s%s%s\n", tool_json_get_text(chosen, "lane"),
               tool_json_get_text(chosen, "device"), remote[0] != '\0' ? " to " : "", remote);
    } else {
        print_in(RED, 0, "no data gets through");
        putchar('\n');
    }
}

static void print_finding(const json_t *finding)
{
    enum {
        INDENT = 9
    };
    bool is_problem = strcmp(tool_json_get_text(finding, "severity"), "problem") == 0;

    print_in(is_problem ? RED : YELLOW, INDENT, is_problem ? "Problem" : "Note");
    print_wrapped(INDENT, tool_json_get_text(finding, "summary"));
    if (tool_json_get_text(finding, "evidence")[0] != '\0') {
        print_in(PLAIN, INDENT, "  seen");
        print_wrapped(INDENT, tool_json_get_text(finding, "evidence"));
    }
    print_in(PLAIN, INDENT, "  mend");
    print_wrapped(INDENT, tool_json_get_text(finding, "remedy"));
    putchar('\n');
}

static void print_each(const json_t *report, const char *key, void (*print)(const json_t *entry))
{
    const json_t *entries = json_object_get(report, key);

    for (size_t i = 0; i < json_array_size(entries); i++) {
        print(json_array_get(entries, i));
    }
}

void doctor_print(const json_t *report)
{
    doctor_status_t status = doctor_report_status(report);

    print_each(report, "hosts", print_host);
    print_paths(report);
    print_each(report, "chosen", print_chosen);
    if (json_array_size(json_object_get(report, "chosen")) > 0) {
        putchar('\n');
    }
    print_each(report, "findings", print_finding);
    fputs("Result: ", stdout);
    print_in(status == DOCTOR_HEALTHY    ? GREEN
             : status == DOCTOR_DEGRADED ? YELLOW
                                         : RED,
             0, doctor_status_name(status));
    putchar('\n');
}
