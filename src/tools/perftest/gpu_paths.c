#include "gpu_paths.h"

#include "session.h"

#include <laneway.h>

#include <ctype.h>
#include <endian.h>
#include <string.h>

#define MAX_PATHS 8

/* As it travels. Unused entries have no name. */
typedef struct packed_paths {
    struct packed_path {
        char name[24];
        uint64_t bytes; /* big-endian */
        char reason[512];
    } paths[MAX_PATHS];
} packed_paths_t;

static void pack_path(const laneway_gpu_path_t *path, void *arg)
{
    packed_paths_t *packed = arg;

    for (struct packed_path *entry = packed->paths; entry < packed->paths + MAX_PATHS; entry++) {
        if (entry->name[0] == '\0') {
            snprintf(entry->name, sizeof(entry->name), "%s", path->name);
            snprintf(entry->reason, sizeof(entry->reason), "%s", path->reason);
            entry->bytes = htobe64(path->bytes);
            return;
        }
    }
}

/* The peer's words end up on a terminal. */
static const char *make_printable(char *text, size_t size)
{
    text[size - 1] = '\0';
    for (char *letter = text; *letter != '\0'; letter++) {
        *letter = isprint((unsigned char)*letter) ? *letter : '?';
    }
    return text;
}

/* A name also ends up in CSV, where a comma or a leading '=' would mean something. */
static const char *make_word(char *text, size_t size)
{
    text[size - 1] = '\0';
    for (char *letter = text; *letter != '\0'; letter++) {
        *letter = isalnum((unsigned char)*letter) ? *letter : '_';
    }
    return text;
}

static json_t *find(const json_t *paths, const char *name)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        json_t *path = json_array_get(paths, i);
        if (strcmp(tool_json_get_text(path, "name"), name) == 0) {
            return path;
        }
    }
    return NULL;
}

static void add_side(json_t *paths, packed_paths_t *packed, bool is_client)
{
    for (size_t i = 0; i < MAX_PATHS && packed->paths[i].name[0] != '\0'; i++) {
        struct packed_path *entry = &packed->paths[i];
        const char *name = make_word(entry->name, sizeof(entry->name));
        json_t *path = find(paths, name);

        if (path == NULL) {
            path = json_pack("{ss si si ss}", "name", name, "client_bytes", 0, "server_bytes", 0,
                             "reason", "");
            json_array_append_new(paths, path);
        }
        json_object_set_new(path, is_client ? "client_bytes" : "server_bytes",
                            json_integer((json_int_t)be64toh(entry->bytes)));
        if (tool_json_get_text(path, "reason")[0] == '\0') {
            json_object_set_new(path, "reason",
                                json_string(make_printable(entry->reason, sizeof(entry->reason))));
        }
    }
}

json_t *perf_gpu_paths_gather(perf_team_t *team)
{
    packed_paths_t packed = {0};

    /* The counts are the peer's, not the endpoint's, so they cover all threads. */
    laneway_ep_gpu_paths(team->sessions->ep, pack_path, &packed);
    if (!perf_team_exchange(team, PERF_FRAME_GPU_PATHS, &packed, sizeof(packed)) ||
        !tool_control_check_length(team->control, sizeof(packed))) {
        return NULL;
    }

    json_t *paths = json_array();
    add_side(paths, &packed, team->is_client);
    memcpy(&packed, team->control->body, sizeof(packed));
    add_side(paths, &packed, !team->is_client);
    return paths;
}

static double total_of(const json_t *path)
{
    return tool_json_get_number(path, "client_bytes") + tool_json_get_number(path, "server_bytes");
}

const char *perf_gpu_paths_busiest(const json_t *before, const json_t *after)
{
    const char *busiest = NULL;
    double most = 0;

    for (size_t i = 0; i < json_array_size(after); i++) {
        const json_t *path = json_array_get(after, i);
        const char *name = tool_json_get_text(path, "name");
        const double gain = total_of(path) - total_of(find(before, name));

        if (gain > most) {
            most = gain;
            busiest = name;
        }
    }
    return busiest;
}
