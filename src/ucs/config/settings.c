/* The table of settings: their names, defaults, ranges and fields. */
#include "parse.h"

#include <ucs/sys/compiler.h>

#include <stdio.h>
#include <string.h>

/* How much of a value an error quotes, so that the suggestion always fits after it. */
#define QUOTED_MAX 64

#define RAILS_DEFAULT 4

#define SOURCE_DEFAULT "default"
#define SOURCE_PROGRAM "ucp_config_modify"

typedef enum setting_id {
    SETTING_TLS,
    SETTING_NET_DEVICES,
    SETTING_LOG_LEVEL,
    SETTING_RNDV_THRESH,
    SETTING_UNEXPECTED_BUDGET,
    SETTING_PEER_TIMEOUT,
    SETTING_LINGER,
    SETTING_SHM_CMA,
    SETTING_TCP_PORT_RANGE,
    SETTING_IB_GID_INDEX,
    SETTING_IB_TRAFFIC_CLASS,
    SETTING_IB_SL,
    SETTING_RC_RING_BUDGET,
    SETTING_REPORT,
    SETTING_FAILOVER,
    SETTING_MAX_RNDV_RAILS,
    SETTING_GPU_IPC_THRESH
} setting_id_t;

typedef struct setting {
    const char *name;
    const char *default_value;
    ucs_status_t (*parse)(const char *text, ucs_settings_t *settings, ucs_reason_t *why);
    const char *description;
} setting_t;

static ucs_status_t parse_net_devices(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    settings->restricts_devices = !ucs_word_is(ucs_word(text), "all");
    return ucs_name_list_check(text, why);
}

static ucs_status_t parse_log_level(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    static const ucs_keyword_t levels[] = {
        {"warn", UCS_LOG_LEVEL_WARN},
        {"warning", UCS_LOG_LEVEL_WARN},
        {"fatal", UCS_LOG_LEVEL_FATAL},
        {"error", UCS_LOG_LEVEL_ERROR},
        {"diag", UCS_LOG_LEVEL_DIAG},
        {"info", UCS_LOG_LEVEL_INFO},
        {"debug", UCS_LOG_LEVEL_DEBUG},
        {"trace", UCS_LOG_LEVEL_TRACE},
        {"req", UCS_LOG_LEVEL_TRACE_REQ},
        {"data", UCS_LOG_LEVEL_TRACE_DATA},
        {"async", UCS_LOG_LEVEL_TRACE_ASYNC},
        {"func", UCS_LOG_LEVEL_TRACE_FUNC},
        {"poll", UCS_LOG_LEVEL_TRACE_POLL},
        {"print", UCS_LOG_LEVEL_PRINT},
        {NULL, 0},
    };
    uint64_t level = 0;
    ucs_status_t status = ucs_parse_keyword(ucs_word(text), levels, "level", &level, why);

    settings->log_level = (ucs_log_level_t)level;
    return status;
}

static const ucs_keyword_t threshold_keywords[] = {
    {"auto", UCS_SIZE_AUTO}, {"inf", UCS_SIZE_INF}, {NULL, 0}};
static const ucs_quantity_t threshold_size = {
    ucs_size_units, {"0", 0}, {"1024T", UCS_BIT(50)}, threshold_keywords};

/*
 * UCX has a threshold for within a host and one for between hosts: "intra:N,inter:M", where a bare
 * value stands for whichever is not named. The smaller wins; a number is below auto, auto below
 * inf.
 */
static ucs_status_t parse_rndv_threshold(const char *text, ucs_settings_t *settings,
                                         ucs_reason_t *why)
{
    enum {
        INTRA,
        INTER,
        UNNAMED,
        SCOPES
    };
    static const ucs_keyword_t scopes[] = {{"intra", INTRA}, {"inter", INTER}, {NULL, 0}};
    uint64_t thresholds[SCOPES] = {[UNNAMED] = UCS_SIZE_AUTO};
    bool given[SCOPES] = {false};
    ucs_word_t rest = ucs_word(text);
    ucs_word_t item;

    while (ucs_word_split(&rest, ',', &item)) {
        uint64_t scope = UNNAMED;
        ucs_status_t status = UCS_OK;
        ucs_word_t label;

        if (memchr(item.start, ':', item.length) != NULL) {
            ucs_word_split(&item, ':', &label);
            status = ucs_parse_keyword(label, scopes, "scope", &scope, why);
        }
        if (status == UCS_OK) {
            status = ucs_parse_quantity(item, &threshold_size, &thresholds[scope], why);
        }
        if (status != UCS_OK) {
            return status;
        }
        /* Or "8,192" would quietly mean 192. */
        if (given[scope]) {
            return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                                  "too many values; give one size, or intra:SIZE,inter:SIZE");
        }
        given[scope] = true;
    }

    uint64_t intra = thresholds[given[INTRA] ? INTRA : UNNAMED];
    uint64_t inter = thresholds[given[INTER] ? INTER : UNNAMED];

    settings->rndv_threshold = ucs_min(intra, inter);
    return UCS_OK;
}

static ucs_status_t parse_unexpected_budget(const char *text, ucs_settings_t *settings,
                                            ucs_reason_t *why)
{
    static const ucs_quantity_t size = {
        ucs_size_units, {"1M", UCS_BIT(20)}, {"1T", UCS_BIT(40)}, NULL};
    uint64_t bytes = 0;
    ucs_status_t status = ucs_parse_quantity(ucs_word(text), &size, &bytes, why);

    settings->unexpected_budget = bytes;
    return status;
}

/* There is no "inf": every wait in the library is bounded. */
static ucs_status_t parse_time(const char *text, ucs_keyword_t least, uint64_t *nanoseconds,
                               ucs_reason_t *why)
{
    ucs_quantity_t time = {ucs_time_units, least, {"24h", UCS_SEC * 3600 * 24}, NULL};

    return ucs_parse_quantity(ucs_word(text), &time, nanoseconds, why);
}

static ucs_status_t parse_peer_timeout(const char *text, ucs_settings_t *settings,
                                       ucs_reason_t *why)
{
    return parse_time(text, (ucs_keyword_t){"100ms", UCS_SEC / 10}, &settings->peer_timeout_ns,
                      why);
}

static ucs_status_t parse_linger(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    return parse_time(text, (ucs_keyword_t){"0", 0}, &settings->linger_ns, why);
}

static ucs_status_t parse_gpu_ipc_threshold(const char *text, ucs_settings_t *settings,
                                            ucs_reason_t *why)
{
    uint64_t threshold = UCS_SIZE_AUTO;
    ucs_status_t status = ucs_parse_quantity(ucs_word(text), &threshold_size, &threshold, why);

    settings->gpu_ipc_threshold = threshold;
    return status;
}

static ucs_status_t parse_shm_cma(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    ucs_status_t status = ucs_parse_switch(text, &settings->shm_cma, why);

    if (settings->cma_banned) {
        settings->shm_cma = UCS_CONFIG_OFF;
    }
    return status;
}

static ucs_status_t parse_ib_gid_index(const char *text, ucs_settings_t *settings,
                                       ucs_reason_t *why)
{
    return ucs_parse_number_or_auto(text, (ucs_keyword_t){"255", 255}, &settings->ib_gid_index,
                                    why);
}

static ucs_status_t parse_ib_traffic_class(const char *text, ucs_settings_t *settings,
                                           ucs_reason_t *why)
{
    return ucs_parse_number_or_auto(text, (ucs_keyword_t){"255", 255}, &settings->ib_traffic_class,
                                    why);
}

static ucs_status_t parse_ib_sl(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    return ucs_parse_number_or_auto(text, (ucs_keyword_t){"15", 15}, &settings->ib_sl, why);
}

static ucs_status_t parse_rc_ring_budget(const char *text, ucs_settings_t *settings,
                                         ucs_reason_t *why)
{
    static const ucs_quantity_t size = {ucs_size_units, {"0", 0}, {"1T", UCS_BIT(40)}, NULL};
    uint64_t bytes = 0;
    ucs_status_t status = ucs_parse_quantity(ucs_word(text), &size, &bytes, why);

    settings->rc_ring_budget = bytes;
    return status;
}

static ucs_status_t parse_report(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    ucs_on_off_auto_value_t mode;
    ucs_status_t status = ucs_parse_switch(text, &mode, why);

    settings->report = mode == UCS_CONFIG_ON;
    return status;
}

static ucs_status_t parse_failover(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    ucs_on_off_auto_value_t mode;
    ucs_status_t status = ucs_parse_switch(text, &mode, why);

    settings->failover = mode != UCS_CONFIG_OFF;
    return status;
}

/* Any number that UCX would take is a valid upper bound, and to UCX 0 means one rail. */
static ucs_status_t parse_max_rails(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    int rails = UCS_NUMBER_AUTO;
    ucs_status_t status = ucs_parse_number_or_auto(text, (ucs_keyword_t){"255", 255}, &rails, why);

    settings->max_rails =
        rails == UCS_NUMBER_AUTO ? RAILS_DEFAULT : ucs_min(ucs_max(rails, 1), UCS_RAILS_MAX);
    return status;
}

/* A parser may depend on the settings above its own. */
static const setting_t table[] = {
    [SETTING_TLS] = {"TLS", "all", ucs_parse_lanes,
                     "The lanes that may carry data, or after ^, those that may not."},
    [SETTING_NET_DEVICES] =
        {"NET_DEVICES", "all", parse_net_devices,
         "The network devices that may carry data, or after ^, those that may not."},
    [SETTING_LOG_LEVEL] = {"LOG_LEVEL", "warn", parse_log_level,
                           "How much to say on stderr: error, warn, info or debug."},
    [SETTING_RNDV_THRESH] =
        {"RNDV_THRESH", "auto", parse_rndv_threshold,
         "Messages of at least this size wait for their receive before the payload moves."},
    [SETTING_UNEXPECTED_BUDGET] =
        {"UNEXPECTED_BUDGET", "32M", parse_unexpected_budget,
         "The memory that a worker spends on payloads that have no receive yet."},
    [SETTING_PEER_TIMEOUT] =
        {"PEER_TIMEOUT", "30s", parse_peer_timeout,
         "How long nothing, not even its kernel, may answer before a peer is dead."},
    [SETTING_LINGER] =
        {"LINGER", "5s", parse_linger,
         "How long worker destroy and process exit wait to deliver completed sends."},
    [SETTING_SHM_CMA] =
        {"SHM_CMA", "auto", parse_shm_cma,
         "Whether large messages within a host use cross-memory attach: auto, on or off."},
    [SETTING_TCP_PORT_RANGE] = {"TCP_PORT_RANGE", "0", ucs_parse_port_range,
                                "The TCP ports to listen on, N or N-M; 0 lets the kernel choose."},
    [SETTING_IB_GID_INDEX] = {"IB_GID_INDEX", "auto", parse_ib_gid_index,
                              "The only GID to use on each RDMA port, by its index; or auto."},
    [SETTING_IB_TRAFFIC_CLASS] =
        {"IB_TRAFFIC_CLASS", "auto", parse_ib_traffic_class,
         "The traffic class on RoCE, and between InfiniBand subnets; or auto."},
    [SETTING_IB_SL] =
        {"IB_SL", "auto", parse_ib_sl,
         "The service level, whose low three bits are RoCE's Ethernet priority; or auto."},
    [SETTING_RC_RING_BUDGET] =
        {"RC_RING_BUDGET", "64M", parse_rc_ring_budget,
         "The memory that a worker spends on the receive rings of rc_nosrq."},
    [SETTING_REPORT] =
        {"REPORT", "off", parse_report,
         "Whether to print each peer's lane, bytes and downgrades on stderr at the end."},
    [SETTING_FAILOVER] = {"FAILOVER", "on", parse_failover,
                          "Whether traffic moves to another lane when its own fails: on or off."},
    [SETTING_MAX_RNDV_RAILS] = {"MAX_RNDV_RAILS", "auto", parse_max_rails,
                                "The most links that one large transfer is spread over; or auto."},
    [SETTING_GPU_IPC_THRESH] =
        {"GPU_IPC_THRESH", "auto", parse_gpu_ipc_threshold,
         "Between processes on one GPU, payloads of at least this size go by CUDA IPC."},
};

_Static_assert(ucs_array_size(table) == UCS_SETTING_COUNT, "count every setting");

/* Works out every field from the texts, so that the order of changes makes no difference. */
static ucs_status_t parse_all(ucs_settings_t *settings, ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;

    for (unsigned i = 0; i < UCS_SETTING_COUNT && status == UCS_OK; i++) {
        status = table[i].parse(settings->texts[i].value, settings, why);
    }
    return status;
}

static void store_text(ucs_setting_text_t *text, const char *value, const char *source)
{
    ucs_text_tidy(value, text->value, sizeof(text->value));
    snprintf(text->source, sizeof(text->source), "%s", source);
}

/* Puts the setting and its value before @a problem. */
static ucs_status_t refuse(unsigned index, const char *value, const char *source,
                           const ucs_reason_t *problem, ucs_reason_t *why)
{
    bool is_from_file = strchr(source, ':') != NULL;
    bool is_variable = !is_from_file && strcmp(source, SOURCE_PROGRAM) != 0;

    return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "%s%s%s=%.*s%s: %s",
                          is_from_file ? source : "", is_from_file ? ": " : "",
                          is_variable ? source : table[index].name, QUOTED_MAX, value,
                          strlen(value) > QUOTED_MAX ? "..." : "", problem->text);
}

void ucs_settings_init(ucs_settings_t *settings)
{
    ucs_reason_t unused;

    memset(settings, 0, sizeof(*settings));
    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        store_text(&settings->texts[i], table[i].default_value, SOURCE_DEFAULT);
    }
    parse_all(settings, &unused);
}

static ucs_status_t set(ucs_settings_t *settings, unsigned index, const char *value,
                        const char *source, ucs_reason_t *why)
{
    size_t length = ucs_text_tidy(value, NULL, 0);
    ucs_settings_t changed = *settings;
    ucs_reason_t problem;

    if (length >= UCS_SETTING_VALUE_MAX) {
        ucs_reason_format(&problem, "longer than %d characters", UCS_SETTING_VALUE_MAX - 1);
        return refuse(index, value, source, &problem, why);
    }

    if (length == 0) {
        store_text(&changed.texts[index], table[index].default_value, SOURCE_DEFAULT);
    } else {
        store_text(&changed.texts[index], value, source);
    }
    if (parse_all(&changed, &problem) != UCS_OK) {
        return refuse(index, value, source, &problem, why);
    }
    *settings = changed;
    return UCS_OK;
}

/* Returns UCS_SETTING_COUNT for an unknown name. */
static unsigned find(const char *name)
{
    unsigned index = 0;

    while (index < UCS_SETTING_COUNT && !ucs_word_is(ucs_word(name), table[index].name)) {
        index++;
    }
    return index;
}

bool ucs_settings_has(const char *name)
{
    return find(name) < UCS_SETTING_COUNT;
}

ucs_status_t ucs_settings_set(ucs_settings_t *settings, const char *name, const char *value,
                              const char *source, ucs_reason_t *why)
{
    unsigned index = find(name);

    if (index == UCS_SETTING_COUNT) {
        return UCS_OK;
    }
    return set(settings, index, value, source != NULL ? source : SOURCE_PROGRAM, why);
}

ucs_setting_info_t ucs_settings_info(const ucs_settings_t *settings, unsigned index)
{
    ucs_setting_info_t info = {
        .name = table[index].name,
        .value = settings->texts[index].value,
        .default_value = table[index].default_value,
        .source = settings->texts[index].source,
        .description = table[index].description,
    };

    if (index == SETTING_SHM_CMA && settings->cma_banned) {
        info.value = "off";
        info.source = settings->texts[SETTING_TLS].source;
    }
    return info;
}

bool ucs_settings_allow_device(const ucs_settings_t *settings, const char *name)
{
    return ucs_device_list_allows(settings->texts[SETTING_NET_DEVICES].value, name);
}

ucs_status_t ucs_settings_check_devices(const ucs_settings_t *settings, const char *const *known,
                                        size_t count, ucs_reason_t *why)
{
    const ucs_setting_text_t *text = &settings->texts[SETTING_NET_DEVICES];
    ucs_reason_t problem;

    if (ucs_device_list_check(text->value, known, count, &problem) != UCS_OK) {
        return refuse(SETTING_NET_DEVICES, text->value, text->source, &problem, why);
    }
    return UCS_OK;
}
