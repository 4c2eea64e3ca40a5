/* laneway info: the version, the devices as a worker finds them, and the settings in force. */
#include "commands.h"
#include "error.h"
#include "json.h"
#include "library.h"

#include <laneway.h>

#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: laneway info [--json]\n\n"
    "Shows the version, each device with its capabilities and why it is usable or not,\n"
    "what was found out about each RDMA port,\n"
    "and each setting with its value and where that came from.\n";

static json_t *split_words(const char *list)
{
    json_t *words = json_array();

    while (*list != '\0') {
        size_t length = strcspn(list, ",");
        json_array_append_new(words, json_stringn(list, length));
        list += length + (list[length] == ',');
    }
    return words;
}

static json_t *list_facts(const laneway_device_t *device)
{
    json_t *facts = json_array();

    for (unsigned i = 0; i < device->num_facts; i++) {
        json_t *entry = json_object();

        json_object_set_new(entry, "name", tool_json_text(device->facts[i].name));
        json_object_set_new(entry, "value", tool_json_text(device->facts[i].value));
        json_object_set_new(entry, "evidence", tool_json_text(device->facts[i].evidence));
        json_array_append_new(facts, entry);
    }
    return facts;
}

static void add_device(const laneway_device_t *device, void *devices)
{
    json_t *entry = json_object();

    json_object_set_new(entry, "lane", tool_json_text(device->lane));
    json_object_set_new(entry, "device", tool_json_text(device->device));
    json_object_set_new(entry, "address", tool_json_text(device->address));
    json_object_set_new(entry, "usable", json_boolean(device->usable));
    json_object_set_new(entry, "reason", tool_json_text(device->reason));
    json_object_set_new(entry, "capabilities", split_words(device->capabilities));
    json_object_set_new(entry, "bytes_per_second", json_real(device->bandwidth));
    json_object_set_new(entry, "mtu", device->mtu > 0 ? json_integer(device->mtu) : json_null());
    json_object_set_new(entry, "numa_node",
                        device->numa_node >= 0 ? json_integer(device->numa_node) : json_null());
    json_object_set_new(entry, "facts", list_facts(device));
    json_array_append_new(devices, entry);
}

static void add_setting(const laneway_setting_t *setting, void *settings)
{
    json_t *entry = json_object();

    json_object_set_new(entry, "name", tool_json_text(setting->name));
    json_object_set_new(entry, "value", tool_json_text(setting->value));
    json_object_set_new(entry, "default", tool_json_text(setting->default_value));
    json_object_set_new(entry, "source", tool_json_text(setting->source));
    json_object_set_new(entry, "description", tool_json_text(setting->description));
    json_array_append_new(settings, entry);
}

static void print_capabilities(const json_t *device)
{
    const json_t *words = json_object_get(device, "capabilities");
    const json_t *mtu = json_object_get(device, "mtu");
    const json_t *numa_node = json_object_get(device, "numa_node");

    fputs("      ", stdout);
    for (size_t i = 0; i < json_array_size(words); i++) {
        printf("%s, ", json_string_value(json_array_get(words, i)));
    }
    if (json_is_integer(mtu)) {
        printf("MTU %lld, ", json_integer_value(mtu));
    }
    if (json_is_integer(numa_node)) {
        printf("NUMA node %lld, ", json_integer_value(numa_node));
    }
    printf("nominally %g Gbit/s\n", tool_json_get_number(device, "bytes_per_second") * 8 / 1e9);
}

static void print_device(const json_t *device)
{
    const char *address = tool_json_get_text(device, "address");
    bool usable = json_is_true(json_object_get(device, "usable"));

    printf("  %s/%s%s%s\n", tool_json_get_text(device, "lane"),
           tool_json_get_text(device, "device"), address[0] != '\0' ? " " : "", address);
    printf("      %s: %s\n", usable ? "usable" : "not usable",
           tool_json_get_text(device, "reason"));
    if (usable) {
        print_capabilities(device);
    }
}

static bool is_first_of_its_name(const json_t *devices, size_t index)
{
    const char *name = tool_json_get_text(json_array_get(devices, index), "device");

    for (size_t i = 0; i < index; i++) {
        if (strcmp(name, tool_json_get_text(json_array_get(devices, i), "device")) == 0) {
            return false;
        }
    }
    return true;
}

static void print_facts(const json_t *device)
{
    const json_t *facts = json_object_get(device, "facts");

    if (json_array_size(facts) > 0) {
        printf("\nRDMA port %s\n", tool_json_get_text(device, "device"));
    }
    for (size_t i = 0; i < json_array_size(facts); i++) {
        const json_t *fact = json_array_get(facts, i);
        printf("  %-12s %-12s %s\n", tool_json_get_text(fact, "name"),
               tool_json_get_text(fact, "value"), tool_json_get_text(fact, "evidence"));
    }
}

static void print_text(const json_t *report)
{
    const json_t *devices = json_object_get(report, "devices");
    const json_t *settings = json_object_get(report, "settings");

    printf("Laneway %s, UCP API %s\n", tool_json_get_text(report, "version"),
           tool_json_get_text(report, "api_version"));

    puts("\nDevices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        print_device(json_array_get(devices, i));
    }
    for (size_t i = 0; i < json_array_size(devices); i++) {
        if (is_first_of_its_name(devices, i)) {
            print_facts(json_array_get(devices, i));
        }
    }

    puts("\nSettings (LANEWAY_NAME, else UCX_NAME, else a settings file)");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *setting = json_array_get(settings, i);
        printf("  %s=%s (%s)\n      %s\n", tool_json_get_text(setting, "name"),
               tool_json_get_text(setting, "value"), tool_json_get_text(setting, "source"),
               tool_json_get_text(setting, "description"));
    }
}

static json_t *gather(const tool_library_t *library)
{
    json_t *devices = json_array();
    json_t *settings = json_array();

    laneway_worker_devices(library->worker, add_device, devices);
    laneway_config_settings(library->config, add_setting, settings);
    return json_pack("{ss ss so so}", "version", laneway_version(), "api_version",
                     ucp_get_version_string(), "devices", devices, "settings", settings);
}

int tool_info(int argc, char **argv)
{
    bool as_json = false;

    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (strcmp(argv[i], "--json") != 0) {
            tool_set_error("unknown argument '%s'; see 'laneway info --help'", argv[i]);
            return TOOL_EXIT_USAGE;
        }
        as_json = true;
    }

    tool_library_t library;
    bool ok = tool_library_open(&library, UCP_FEATURE_TAG | UCP_FEATURE_RMA);
    if (ok) {
        json_t *report = gather(&library);
        if (as_json) {
            tool_json_print(report);
        } else {
            print_text(report);
        }
        json_decref(report);
    }
    tool_library_close(&library);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
