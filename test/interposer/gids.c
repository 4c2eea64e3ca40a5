/* The GID table, laid out as the imitated device has it. */
#include "calls.h"
#include "controls.h"
#include "fabric.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REAL_ENTRIES_MAX 64
#define PREFIX_SIZE      12

static const uint8_t infiniband_prefix[PREFIX_SIZE] = {0xfe, 0x80, [8] = 0x00, 0x02, 0xc9, 0x03};
static const uint8_t efa_prefix[PREFIX_SIZE] = {0xfe, 0x80, [8] = 0x04, 0xef, 0xa0, 0xff};

static const uint8_t *native_prefix(void)
{
    return model.link == LINK_EFA ? efa_prefix : infiniband_prefix;
}

bool gid_is_native(const union ibv_gid *gid)
{
    return memcmp(gid->raw, native_prefix(), PREFIX_SIZE) == 0;
}

uint32_t gid_ipv4(const union ibv_gid *gid)
{
    uint32_t address;

    memcpy(&address, gid->raw + PREFIX_SIZE, sizeof(address));
    return ntohl(address);
}

static ssize_t read_real_table(struct ibv_context *context, struct ibv_gid_entry *entries)
{
    return REAL(_ibv_query_gid_table, context, entries, REAL_ENTRIES_MAX, 0, sizeof(*entries));
}

bool gid_find_ipv4(struct ibv_context *context, uint32_t port, struct ibv_gid_entry *entry)
{
    struct ibv_gid_entry real[REAL_ENTRIES_MAX];
    ssize_t count = read_real_table(context, real);

    for (ssize_t i = 0; i < count; i++) {
        if (real[i].port_num == port && IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&real[i].gid)) {
            *entry = real[i];
            return true;
        }
    }
    return false;
}

/* How many presented entries each real one has. */
static uint32_t versions(void)
{
    return model.has_roce_v1 && !model.roce_v1_only ? 2 : 1;
}

bool gid_real_index(uint32_t index, uint32_t *real_index, bool *is_v1)
{
    if (index < model.hidden_gids) {
        return false;
    }
    index -= model.hidden_gids;
    *real_index = index / versions();
    *is_v1 = model.roce_v1_only || (versions() == 2 && index % 2 == 0);
    return true;
}

uint32_t gid_presented_index(uint32_t real_index)
{
    return model.hidden_gids + (real_index + 1) * versions() - 1;
}

static void set_to_mac(union ibv_gid *gid, unsigned interface)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};

    memset(gid, 0, sizeof(*gid));
    if (fd < 0) {
        return;
    }
    if (if_indextoname(interface, request.ifr_name) != NULL &&
        ioctl(fd, SIOCGIFHWADDR, &request) == 0) {
        memcpy(gid->raw, request.ifr_hwaddr.sa_data, ETHERNET_LL_SIZE);
    }
    close(fd);
}

/* Links other than RoCE have one entry. */
static int query_only_entry(struct ibv_context *context, uint32_t port, struct ibv_gid_entry *entry)
{
    if (!gid_find_ipv4(context, port, entry)) {
        return ENODATA;
    }
    entry->gid_type = IBV_GID_TYPE_IB;
    if (model.link == LINK_IWARP) {
        set_to_mac(&entry->gid, entry->ndev_ifindex);
    } else {
        memcpy(entry->gid.raw, native_prefix(), PREFIX_SIZE);
        entry->ndev_ifindex = 0;
    }
    return 0;
}

static int query_entry(struct ibv_context *context, uint32_t port, uint32_t index,
                       struct ibv_gid_entry *entry)
{
    uint32_t real_index;
    bool is_v1;
    int error;

    if (!gid_real_index(index, &real_index, &is_v1)) {
        return EINVAL;
    }
    if (model.link != LINK_ROCE) {
        error = index == model.hidden_gids ? query_only_entry(context, port, entry) : ENODATA;
    } else {
        error = REAL(_ibv_query_gid_ex, context, port, real_index, entry, 0, sizeof(*entry));
        if (is_v1) {
            entry->gid_type = IBV_GID_TYPE_ROCE_V1;
        }
    }
    entry->gid_index = index;
    return error;
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                             struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    PASS_IF_NESTED(_ibv_query_gid_ex, context, port_num, gid_index, entry, flags, entry_size);
    if (fault_strikes(CALL_ibv_query_gid_ex)) {
        return errno;
    }
    if (flags != 0 || entry_size != sizeof(*entry)) {
        return EINVAL;
    }
    return query_entry(context, port_num, gid_index, entry);
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
                         union ibv_gid *gid)
{
    struct ibv_gid_entry entry;
    int error;

    PASS_IF_NESTED(ibv_query_gid, context, port_num, index, gid);
    if (fault_strikes(CALL_ibv_query_gid)) {
        return -1;
    }
    error = query_entry(context, port_num, index, &entry);
    if (error != 0 && error != ENODATA) {
        errno = error;
        return -1;
    }
    *gid = error == 0 ? entry.gid : (union ibv_gid){0};
    return 0;
}

EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                                    size_t max_entries, uint32_t flags, size_t entry_size)
{
    struct ibv_gid_entry real[REAL_ENTRIES_MAX];
    ssize_t real_count;
    size_t count = 0;

    PASS_IF_NESTED(_ibv_query_gid_table, context, entries, max_entries, flags, entry_size);
    if (fault_strikes(CALL_ibv_query_gid_table)) {
        return -errno;
    }
    if (flags != 0 || entry_size != sizeof(*entries) || max_entries == 0) {
        return -EINVAL;
    }
    if (model.link != LINK_ROCE) {
        return query_entry(context, 1, model.hidden_gids, entries) == 0 ? 1 : 0;
    }

    real_count = read_real_table(context, real);
    if (real_count < 0) {
        return real_count;
    }
    if ((size_t)real_count * versions() > max_entries) {
        return -EINVAL;
    }
    for (ssize_t i = 0; i < real_count; i++) {
        for (uint32_t left = versions(); left > 0; left--, count++) {
            entries[count] = real[i];
            entries[count].gid_index = gid_presented_index(real[i].gid_index) - (left - 1);
            if (left == 2 || model.roce_v1_only) {
                entries[count].gid_type = IBV_GID_TYPE_ROCE_V1;
            }
        }
    }
    return (ssize_t)count;
}
