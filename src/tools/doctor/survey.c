/* Finding out what this host has and allows. */
#include "host.h"

#include <tools/error.h>
#include <tools/library.h>
#include <tools/perftest/gpu.h>

#include <laneway.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Below this, the RDMA lanes register no user memory. */
#define ENOUGH_MEMLOCK (4UL << 20)

#define LANES_MAX 1024

static void read_identity(doctor_host_t *host)
{
    char name[sizeof(host->name)] = "";
    FILE *boot_id = fopen("/proc/sys/kernel/random/boot_id", "re");

    gethostname(name, sizeof(name) - 1);
    doctor_set_name(host->name, name);
    doctor_set_name(host->version, laneway_version());
    if (boot_id != NULL) {
        if (fscanf(boot_id, "%39s", host->boot_id) != 1) {
            host->boot_id[0] = '\0';
        }
        fclose(boot_id);
    }
    if (readlink("/proc/self/ns/net", host->network_namespace,
                 sizeof(host->network_namespace) - 1) < 0 ||
        readlink("/proc/self/ns/pid", host->pid_namespace, sizeof(host->pid_namespace) - 1) < 0) {
        host->boot_id[0] = '\0';
    }
}

/* A child reads its parent: Yama allows the reverse, though it would refuse two ranks. */
static void try_cross_memory(doctor_host_t *host)
{
    pid_t parent = getpid();
    int status = 0;

    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        char copy;
        struct iovec to = {&copy, 1};
        struct iovec from = {host, 1};

        _exit(process_vm_readv(parent, &to, 1, &from, 1, 0) == 1 ? 0 : errno);
    }
    if (child > 0 && waitpid(child, &status, 0) == child && status != 0) {
        snprintf(host->cma_refusal, sizeof(host->cma_refusal), "process_vm_readv: %s",
                 WIFEXITED(status) ? strerror(WEXITSTATUS(status)) : strsignal(WTERMSIG(status)));
    }
}

static void note_setting(const laneway_setting_t *setting, void *arg)
{
    doctor_host_t *host = arg;
    bool is_default = strcmp(setting->value, setting->default_value) == 0;
    bool is_number = setting->value[0] >= '0' && setting->value[0] <= '9';

    if (strcmp(setting->name, "IB_TRAFFIC_CLASS") == 0 && is_number) {
        doctor_set_name(host->traffic_class, setting->value);
    } else if (strcmp(setting->name, "IB_GID_INDEX") == 0 && is_number) {
        doctor_set_name(host->gid_index, setting->value);
    } else if (strcmp(setting->name, "SHM_CMA") == 0) {
        doctor_set_name(host->shm_cma, setting->value);
    } else if (strcmp(setting->name, "LOG_LEVEL") == 0) {
        host->chose_log_level = !is_default;
    }
}

static const laneway_fact_t *find_fact(const laneway_device_t *device, const char *name)
{
    static const laneway_fact_t none = {"", "", ""};

    for (unsigned i = 0; i < device->num_facts; i++) {
        if (strcmp(device->facts[i].name, name) == 0) {
            return &device->facts[i];
        }
    }
    return &none;
}

static void describe_port(doctor_host_t *host, doctor_port_t *port, const laneway_device_t *device)
{
    const laneway_fact_t *memlock = find_fact(device, "memlock");
    const laneway_fact_t *srq = find_fact(device, "srq");
    char *end;

    doctor_set_name(port->lane, device->lane);
    doctor_set_text(port->device, device->device);
    doctor_set_text(port->address, device->address);
    doctor_set_text(port->reason, device->reason);
    doctor_set_name(port->link, find_fact(device, "link")->value);
    port->usable = device->usable;
    port->mtu = device->mtu;
    port->loopback = strstr(device->capabilities, "loopback") != NULL;
    port->last_resort = !doctor_port_is_rdma(port) && (strstr(device->capabilities, "bridge") ||
                                                       strstr(device->capabilities, "link_local"));
    if (strcmp(srq->value, "no") == 0) {
        doctor_set_text(port->no_srq, srq->evidence);
    }
    if (strtoul(memlock->value, &end, 10) < ENOUGH_MEMLOCK && end != memlock->value) {
        doctor_set_text(host->low_memlock, memlock->evidence);
    }
}

/* A host full of containers has hundreds of interfaces that could carry nothing. */
static bool is_of_interest(const laneway_device_t *device)
{
    if (strcmp(device->lane, "self") == 0 || strstr(device->reason, "excluded by") != NULL) {
        return false;
    }
    return device->usable || strcmp(device->lane, "tcp") != 0 ||
           strstr(device->reason, "cannot") != NULL;
}

/* A lane's devices come best first, so the first usable address stands for its port. */
static void note_device(const laneway_device_t *device, void *arg)
{
    doctor_host_t *host = arg;
    doctor_port_t *port = host->ports;

    if (strcmp(device->device, "cuda") == 0) {
        *(strcmp(device->lane, "cuda_ipc") == 0 ? &host->cuda_ipc : &host->gpu) = device->usable;
        return;
    }
    if (!is_of_interest(device)) {
        return;
    }
    while (port < host->ports + host->port_count &&
           (strcmp(port->lane, device->lane) != 0 || strcmp(port->device, device->device) != 0)) {
        port++;
    }
    if (port == host->ports + DOCTOR_PORTS_MAX) {
        host->ports_left_out++;
    } else if (port == host->ports + host->port_count) {
        host->port_count++;
        describe_port(host, port, device);
    } else if (device->usable && !port->usable) {
        describe_port(host, port, device);
    }
}

static void note_interface(const laneway_device_t *device, void *arg)
{
    doctor_host_t *host = arg;
    size_t length = strlen(host->interfaces);
    char item[32];

    /* The closing comma keeps "eth1" from being found in "eth10". */
    snprintf(item, sizeof(item), ",%s,", device->device);
    if (device->usable && strcmp(device->lane, "tcp") == 0 &&
        strstr(host->interfaces, item) == NULL &&
        length + strlen(item) < sizeof(host->interfaces)) {
        snprintf(host->interfaces + length, sizeof(host->interfaces) - length, "%s", item);
    }
}

/* The library refuses to start without a lane, and then would not say what each device lacks. */
static void allow_self(const laneway_setting_t *setting, void *lanes)
{
    if (strcmp(setting->name, "TLS") == 0) {
        snprintf(lanes, LANES_MAX, "%s%s", setting->value, setting->value[0] == '^' ? "" : ",self");
    }
}

/* The findings repeat the library's warnings, so only its errors are let through. */
static bool visit_devices(doctor_host_t *host, const char *lanes, laneway_device_visitor_t visit)
{
    tool_library_t library;
    bool ok = tool_library_read_settings(&library);
    char own_lanes[LANES_MAX] = "";

    if (ok) {
        laneway_config_settings(library.config, note_setting, host);
        laneway_config_settings(library.config, allow_self, own_lanes);
        ok = (host->chose_log_level || tool_library_set(&library, "LOG_LEVEL", "error")) &&
             tool_library_set(&library, "TLS", lanes != NULL ? lanes : own_lanes) &&
             tool_library_start(&library, UCP_FEATURE_TAG | UCP_FEATURE_RMA);
    }
    if (ok) {
        laneway_worker_devices(library.worker, visit, host);
    }
    tool_library_close(&library);
    return ok;
}

bool doctor_survey(doctor_host_t *host)
{
    memset(host, 0, sizeof(*host));
    read_identity(host);
    try_cross_memory(host);

    /* TCP helps to set RDMA up even where TLS lets it carry no data. */
    if (!visit_devices(host, "self,tcp", note_interface) ||
        !visit_devices(host, NULL, note_device)) {
        return false;
    }
    doctor_find_networks(host);
    if (host->gpu && !perf_gpu_open()) {
        doctor_set_text(host->gpu_refusal, tool_error());
        tool_clear_error();
        host->gpu = false;
    }
    return true;
}
