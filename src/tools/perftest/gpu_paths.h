/* How payloads reached and left GPU memory. Each side knows only its own part, so they trade. */
#ifndef PERF_GPU_PATHS_H
#define PERF_GPU_PATHS_H

#include <tools/json.h>

#include <stdbool.h>

struct perf_team;

/**
 * Both sides call this together. Returns an array of objects with `name`, `client_bytes`,
 * `server_bytes` and `reason`, or NULL on failure. The counts are for the whole run so far.
 */
json_t *perf_gpu_paths_gather(struct perf_team *team);

/** The path that gained the most bytes between two such arrays; NULL if none gained any. */
const char *perf_gpu_paths_busiest(const json_t *before, const json_t *after);

#endif
