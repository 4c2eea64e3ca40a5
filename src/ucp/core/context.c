#include "context.h"

#include "config.h"
#include "report.h"
#include "request.h"
#include "shutdown.h"

#include <ucp/rma/region.h>
#include <ucp/wireup/rank.h>

#include <uct/base/devices.h>

#include <ucs/debug/log.h>

#include <inttypes.h>
#include <laneway.h>
#include <stdlib.h>
#include <unistd.h>

/* NIXL asks for DEVICE whether or not it will use it, so its calls refuse and ucp_init() does not.
 */
#define SUPPORTED_FEATURES                                                                         \
    ((uint64_t)(UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |        \
                UCP_FEATURE_WAKEUP | UCP_FEATURE_STREAM | UCP_FEATURE_AM | UCP_FEATURE_DEVICE))

#define REQUEST_SIZE_MAX UCS_MIB

#define STRING_OF(token) #token
#define TEXT_OF(macro)   STRING_OF(macro)

const char *laneway_version(void)
{
    return PACKAGE_VERSION;
}

void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number)
{
    *major_version = UCP_API_MAJOR;
    *minor_version = UCP_API_MINOR;
    *release_number = 0;
}

const char *ucp_get_version_string(void)
{
    return TEXT_OF(UCP_API_MAJOR) "." TEXT_OF(UCP_API_MINOR) ".0";
}

ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr)
{
    if (attr->field_mask & UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL) {
        attr->max_thread_level = UCS_THREAD_MODE_MULTI;
    }
    return UCS_OK;
}

static ucs_status_t take_params(ucp_context_t *context, const ucp_params_t *params,
                                ucs_reason_t *why)
{
    uint64_t fields = params->field_mask;

    if (!(fields & UCP_PARAM_FIELD_FEATURES)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "UCP_PARAM_FIELD_FEATURES is not set");
    }
    if (params->features & UCP_FEATURE_EXPORTED_MEMH) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                              "UCP_FEATURE_EXPORTED_MEMH is not supported");
    }
    if (params->features & ~SUPPORTED_FEATURES) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                              "features 0x%" PRIx64 " are not known at API level %s",
                              params->features & ~SUPPORTED_FEATURES, ucp_get_version_string());
    }
    context->features = params->features;

    if (fields & UCP_PARAM_FIELD_REQUEST_SIZE) {
        if (params->request_size > REQUEST_SIZE_MAX) {
            return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "request_size %zu is above %zu",
                                  params->request_size, REQUEST_SIZE_MAX);
        }
        context->request_size = params->request_size;
    }
    if (fields & UCP_PARAM_FIELD_REQUEST_INIT) {
        context->request_init = params->request_init;
    }
    if (fields & UCP_PARAM_FIELD_REQUEST_CLEANUP) {
        context->request_cleanup = params->request_cleanup;
    }
    if ((fields & UCP_PARAM_FIELD_NAME) && params->name != NULL) {
        snprintf(context->name, sizeof(context->name), "%s", params->name);
    } else {
        snprintf(context->name, sizeof(context->name), "%p", (void *)context);
    }
    return UCS_OK;
}

void ucp_describe_unusable(const uct_device_list_t *list, char *text, size_t size)
{
    text[0] = '\0';
    for (size_t i = 0; i < list->count; i++) {
        const uct_device_t *device = &list->devices[i];

        ucs_text_append(text, size, "%s%s/%s%s%s: %s", i == 0 ? "" : "; ",
                        ucs_lane_name(device->transport->lane), device->name,
                        device->address_text[0] != '\0' ? " " : "", device->address_text,
                        device->reason.text);
    }
}

static bool has_usable_device(const uct_device_list_t *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->devices[i].usable) {
            return true;
        }
    }
    return false;
}

static ucs_status_t configure(ucp_context_t *context, const ucp_params_t *params,
                              const ucp_config_t *config, ucs_reason_t *why)
{
    ucs_status_t status = take_params(context, params, why);

    if (status != UCS_OK) {
        return status;
    }
    if (config != NULL) {
        context->settings = config->settings;
    } else if ((status = ucs_settings_read(&context->settings, NULL, NULL, why)) != UCS_OK) {
        return status;
    }
    ucs_log_set_level(context->settings.log_level);
    ucp_report_begin(&context->settings);
    context->has_gpu = !context->settings.gpu_banned && uct_gpu_watch();

    status = uct_query_devices(&context->settings, &context->devices, why);
    if (status == UCS_OK) {
        ucp_rank_devices(&context->devices);
    }
    return status;
}

ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p)
{
    ucp_context_t *context;
    char devices[2048];
    ucs_status_t status;
    ucs_reason_t why;

    /* Any minor version will do: its field masks say which fields exist. */
    if (api_major_version != UCP_API_MAJOR) {
        return ucs_refuse(UCS_ERR_UNSUPPORTED, "ucp_init: API version %u.%u is not supported",
                          api_major_version, api_minor_version);
    }
    context = calloc(1, sizeof(*context));
    if (context == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    context->creator = getpid();

    status = configure(context, params, config, &why);
    if (status == UCS_OK && !has_usable_device(&context->devices)) {
        ucp_describe_unusable(&context->devices, devices, sizeof(devices));
        status = ucs_refuse(UCS_ERR_NO_DEVICE, "ucp_init: no lane is left to use: %s", devices);
    } else if (status != UCS_OK ||
               (status = ucs_service_start(&context->service, &why)) != UCS_OK) {
        ucs_error("ucp_init: %s", why.text);
    }
    if (status != UCS_OK) {
        uct_release_devices(&context->devices);
        free(context);
        return status;
    }

    ucp_regions_init(context);
    *context_p = context;
    return UCS_OK;
}

bool ucp_context_is_inherited(const ucp_context_t *context)
{
    return context->creator != getpid();
}

ucs_status_t ucp_context_require_gpu(const ucp_context_t *context, ucs_reason_t *why)
{
    ucs_reason_t cause = {"TLS bans cuda_copy"};

    if (context->settings.gpu_banned || uct_gpu_require(&cause) != UCS_OK) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "only host memory is supported: %s",
                              cause.text);
    }
    return UCS_OK;
}

bool ucp_context_has_gpu_lane(const ucp_context_t *context, ucs_lane_t lane)
{
    return context->has_gpu &&
           (lane == UCS_LANE_CUDA_COPY || (context->settings.lanes & 1U << lane));
}

void ucp_cleanup(ucp_context_h context_p)
{
    if (ucp_context_is_inherited(context_p)) {
        return;
    }
    ucp_destroy_workers_of(context_p);
    ucs_service_stop(&context_p->service);
    ucp_regions_cleanup(context_p);
    uct_release_devices(&context_p->devices);
    free(context_p);
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr)
{
    if (attr->field_mask & UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE) {
        return ucs_refuse(UCS_ERR_UNSUPPORTED,
                          "ucp_context_query: device counters are not supported");
    }
    if (attr->field_mask & UCP_ATTR_FIELD_REQUEST_SIZE) {
        attr->request_size = sizeof(ucp_request_t);
    }
    if (attr->field_mask & UCP_ATTR_FIELD_THREAD_MODE) {
        attr->thread_mode = UCS_THREAD_MODE_MULTI;
    }
    if (attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES) {
        attr->memory_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
        if (context_p->has_gpu) {
            attr->memory_types |=
                UCS_BIT(UCS_MEMORY_TYPE_CUDA) | UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED);
        }
    }
    if (attr->field_mask & UCP_ATTR_FIELD_NAME) {
        memcpy(attr->name, context_p->name, sizeof(attr->name));
    }
    return UCS_OK;
}

/* Open MPI and UCXX parse the resource lines, so their shape is part of the interface. */
static void print_resource(FILE *stream, unsigned index, ucs_lane_t lane, const char *device)
{
    fprintf(stream, "#      resource %-2u :  md %-2u dev %-2u flags -- %s/%s\n", index,
            (unsigned)lane, index, ucs_lane_name(lane), device);
}

void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    unsigned index = 0;

    fprintf(stream, "#\n# UCP context (Laneway %s)\n#\n", laneway_version());
    for (size_t i = 0; i < context->devices.count; i++) {
        const uct_device_t *device = &context->devices.devices[i];

        if (device->usable) {
            print_resource(stream, index++, device->transport->lane, device->name);
        }
    }
    for (ucs_lane_t lane = UCS_LANE_CUDA_IPC; lane <= UCS_LANE_CUDA_COPY; lane++) {
        if (ucp_context_has_gpu_lane(context, lane)) {
            print_resource(stream, index++, lane, "cuda");
        }
    }
    fprintf(stream, "#\n");
}
