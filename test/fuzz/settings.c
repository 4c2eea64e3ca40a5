/* The settings target. An input is lines of NAME=VALUE: for ucp_config_modify(), and as a file. */
#include "fuzz.h"

#include <ucs/config/ignored.h>
#include <ucs/config/sources.h>
#include <ucs/sys/time.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINES_MAX 4

static bool have_same_bytes(const void *a, const void *b, size_t size)
{
    return memcmp(a, b, size) == 0;
}

/* The ranges of docs/settings.md. */
static void check_ranges(const ucs_settings_t *settings)
{
    const uint64_t day = (uint64_t)24 * 3600 * UCS_SEC;

    REQUIRE(settings->lanes < 1U << UCS_LANE_COUNT);
    REQUIRE(settings->unexpected_budget >= UCS_MIB && settings->unexpected_budget <= UCS_BIT(40));
    REQUIRE(settings->peer_timeout_ns >= 100 * UCS_MSEC && settings->peer_timeout_ns <= day);
    REQUIRE(settings->linger_ns <= day && settings->rc_ring_budget <= UCS_BIT(40));
    REQUIRE(settings->tcp_port_first <= settings->tcp_port_last);
    REQUIRE(settings->ib_gid_index >= UCS_NUMBER_AUTO && settings->ib_gid_index <= 255);
    REQUIRE(settings->ib_traffic_class >= UCS_NUMBER_AUTO && settings->ib_traffic_class <= 255);
    REQUIRE(settings->ib_sl >= UCS_NUMBER_AUTO && settings->ib_sl <= 15);
    REQUIRE(settings->max_rails >= 1 && settings->max_rails <= UCS_RAILS_MAX);
}

/* What `laneway info` prints can be set again, and means the same. */
static void check_report(const ucs_settings_t *settings)
{
    static ucs_settings_t again;
    ucs_reason_t why;

    ucs_settings_init(&again);
    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        ucs_setting_info_t info = ucs_settings_info(settings, i);

        REQUIRE(strcmp(info.value, info.default_value) == 0 ||
                ucs_settings_set(&again, info.name, info.value, NULL, &why) == UCS_OK);
    }
    REQUIRE(have_same_bytes(settings, &again, offsetof(ucs_settings_t, cma_banned)));
}

static void set(ucs_settings_t *settings, ucs_ignored_t **ignored, const char *name,
                const char *value)
{
    static ucs_settings_t before;
    ucs_reason_t why = {""};
    ucs_status_t status;

    memcpy(&before, settings, sizeof(before));
    status = ucs_settings_has(name) ? ucs_settings_set(settings, name, value, NULL, &why)
                                    : ucs_ignored_set(ignored, name, value, &why);
    if (status != UCS_OK) {
        REQUIRE(status == UCS_ERR_INVALID_PARAM && why.text[0] != '\0');
        REQUIRE(have_same_bytes(&before, settings, sizeof(before)));
    }
}

static void read_as_file(const char *text, size_t length)
{
    static ucs_settings_t settings;
    ucs_reading_t reading = {.settings = &settings, .prefix = "MPI"};
    char *copy = malloc(length + 1);
    ucs_reason_t why = {""};

    REQUIRE(copy != NULL);
    ucs_settings_init(&settings);
    REQUIRE(ucs_read_file_text(&reading, "file", memcpy(copy, text, length), length, &why) ==
                UCS_OK ||
            strncmp(why.text, "file:", strlen("file:")) == 0);
    check_ranges(&settings);
    free(copy);
}

static void run_settings(input_t *input)
{
    static const char *const devices[] = {"eth0", "mlx5_0:1", "mlx5_0:2"};
    static ucs_settings_t settings;
    size_t length = input->length;
    char *text = calloc(1, length + 1);
    ucs_ignored_t *ignored = NULL;
    ucs_reason_t why = {""};
    char *rest = text;

    REQUIRE(text != NULL);
    take_bytes(input, text, length);
    read_as_file(text, length);
    ucs_settings_init(&settings);
    for (unsigned i = 0; i < LINES_MAX && rest != NULL; i++) {
        char *value = strsep(&rest, "\n");
        const char *name = strsep(&value, "=");

        /* A block of its own, so that ASan sees a read past its end. */
        value = strdup(value != NULL ? value : "");
        REQUIRE(value != NULL);
        set(&settings, &ignored, name, value);
        free(value);
    }
    check_ranges(&settings);
    check_report(&settings);
    REQUIRE(ucs_settings_check_devices(&settings, devices, ucs_array_size(devices), &why) ==
                UCS_OK ||
            why.text[0] != '\0');
    REQUIRE(ucs_settings_allow_device(&settings, devices[1]) || settings.restricts_devices);
    ucs_ignored_free(ignored);
    free(text);
}

static void make_settings_seeds(void)
{
    static const char *const lines[] = {
        "TLS=^rc_x, \\sm,cma,ud:aux,",     "TLS=posix,sysv,ib\nSHM_CMA=try",
        "NET_DEVICES=^mlx5_0:1,eth0",      "RNDV_THRESH=intra:1.5KiB,inter:inf",
        "PEER_TIMEOUT=2.5min\nLINGER=0",   "TCP_PORT_RANGE=4000-4100",
        "IB_TRAFFIC_CLASS=0x6a\nIB_SL=-1", "TCP_TX_SEG_SIZE=8k",
        "export UCX_TLS = 'tcp' # x\r\n",  "[a]\nCPU model=b\nMPI_UCX_LINGER: 1",
    };
    static const char *const edges[] = {"0", "255", "65536", "1T", "18446744073709551616"};
    static ucs_settings_t defaults;
    char line[128];

    ucs_settings_init(&defaults);
    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        ucs_setting_info_t info = ucs_settings_info(&defaults, i);

        seed_add(line, (size_t)snprintf(line, sizeof(line), "%s=%s", info.name, info.value));
        seed_end();
        for (size_t j = 0; j < ucs_array_size(edges); j++) {
            seed_add(line, (size_t)snprintf(line, sizeof(line), "%s=%s", info.name, edges[j]));
            seed_end();
        }
    }
    for (size_t i = 0; i < ucs_array_size(lines); i++) {
        seed_add(lines[i], strlen(lines[i]));
        seed_end();
    }
}

const target_t settings_target = {"settings", run_settings, make_settings_seeds};
