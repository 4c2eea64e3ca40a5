/* Finding a port's addresses: in its GID table, or on iWARP those of its network interface. */
#include "address.h"
#include "survey.h"

#include <ucs/sys/host.h>

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct table {
    struct ibv_gid_entry entries[UCT_VERBS_GIDS_MAX];
    unsigned count;
} table_t;

int uct_verbs_read_gid(const uct_verbs_port_t *port, unsigned index, struct ibv_gid_entry *entry)
{
    int error = ibv_query_gid_ex(port->adapter->context, port->number, index, entry, 0);

    if (error != 0) {
        return error;
    }
    entry->gid_index = index;
    if (port->link != UCT_VERBS_ROCE) {
        entry->gid_type = IBV_GID_TYPE_IB;
    } else if (entry->gid_type != IBV_GID_TYPE_ROCE_V2) {
        entry->gid_type = IBV_GID_TYPE_ROCE_V1;
    }
    return uct_verbs_gid_is_unicast(entry->gid.raw) ? 0 : ENODATA;
}

/* Leaves out the slots that are empty or cannot be read. */
static void read_table(const uct_verbs_port_t *port, unsigned length, table_t *table)
{
    for (unsigned i = 0; i < length; i++) {
        table->count += uct_verbs_read_gid(port, i, &table->entries[table->count]) == 0;
    }
}

/* One PCI function may have an interface for each of its ports. */
static unsigned interface_of_function(const char *adapter_path, unsigned port_number)
{
    char path[PATH_MAX];
    const struct dirent *entry;
    unsigned index = 0;
    char number[16];
    DIR *folder;

    snprintf(path, sizeof(path), "%s/device/net", adapter_path);
    folder = opendir(path);
    if (folder == NULL) {
        return 0;
    }
    while (index == 0 && (entry = readdir(folder)) != NULL) {
        if (ucs_read_text(number, sizeof(number), "%s/%s/dev_port", path, entry->d_name) &&
            strtoul(number, NULL, 10) + 1 == port_number) {
            index = if_nametoindex(entry->d_name);
        }
    }
    closedir(folder);
    return index;
}

static unsigned interface_of(const uct_verbs_survey_t *survey, const uct_verbs_port_t *port)
{
    const char *path = survey->device->ibdev_path;
    struct ibv_gid_entry entry;
    char name[IF_NAMESIZE + 1];

    if (ibv_query_gid_ex(port->adapter->context, port->number, 0, &entry, 0) == 0 &&
        entry.ndev_ifindex != 0) {
        return entry.ndev_ifindex;
    }
    if (ucs_read_text(name, sizeof(name), "%s/ports/%u/gid_attrs/ndevs/0", path, port->number)) {
        return if_nametoindex(name);
    }
    return interface_of_function(path, port->number);
}

static void read_interface(unsigned index, const struct ifaddrs *addresses, table_t *table)
{
    char name[IF_NAMESIZE];

    if (if_indextoname(index, name) == NULL) {
        return;
    }
    for (; addresses != NULL && table->count < UCT_VERBS_GIDS_MAX;
         addresses = addresses->ifa_next) {
        struct ibv_gid_entry *entry = &table->entries[table->count];
        uct_ip_t ip;

        if (uct_ip_is_in_entry(addresses) && uct_ip_label_is_of(addresses->ifa_name, name)) {
            *entry = (struct ibv_gid_entry){.gid_type = IBV_GID_TYPE_IB, .ndev_ifindex = index};
            uct_ip_of_entry(addresses, &ip);
            uct_verbs_gid_from_ip(&ip, entry->gid.raw);
            table->count++;
        }
    }
}

/* An address that no interface here has, such as a port's default GID, gets the usual prefix. */
static unsigned prefix_length_of(const struct ibv_gid_entry *entry, const struct ifaddrs *addresses)
{
    uct_ip_t listed;
    uct_ip_t ip;

    uct_verbs_gid_to_ip(entry->gid.raw, 0, &ip);
    for (; addresses != NULL; addresses = addresses->ifa_next) {
        if (uct_ip_is_in_entry(addresses)) {
            unsigned length = uct_ip_of_entry(addresses, &listed);

            if (uct_ip_equal(&ip, &listed)) {
                return length;
            }
        }
    }
    if (uct_ip_is_v4(&ip)) {
        return uct_ip_is_link_local(&ip) ? 16 : 24;
    }
    return 64;
}

static void add_source(uct_verbs_port_record_t *record, const struct ibv_gid_entry *entry,
                       const struct ifaddrs *addresses)
{
    uct_verbs_source_record_t *added = &record->sources[record->source_count++];

    added->source = (uct_verbs_source_t){
        .port = &record->port,
        .gid = entry->gid,
        .gid_index = (uint8_t)entry->gid_index,
        .gid_type = (uint8_t)entry->gid_type,
    };
    if (uct_verbs_link_has_ip(record->port.link)) {
        added->interface_index = entry->ndev_ifindex;
        added->prefix_length = prefix_length_of(entry, addresses);
        added->is_last_resort = uct_verbs_gid_is_last_resort(entry);
    }
}

static void list_indexes(const struct ibv_gid_entry *entries, unsigned count, char *text,
                         size_t size)
{
    static const char *const types[] = {
        [IBV_GID_TYPE_IB] = "", [IBV_GID_TYPE_ROCE_V1] = " v1", [IBV_GID_TYPE_ROCE_V2] = " v2"};

    snprintf(text, size, "%s", count == 0 ? "none" : "");
    for (unsigned i = 0; i < count; i++) {
        uct_verbs_address_t address = {.link = UCT_VERBS_ROCE};
        char gid[UCT_ADDRESS_TEXT_MAX];

        memcpy(address.gid, entries[i].gid.raw, sizeof(address.gid));
        uct_verbs_address_text(&address, gid);
        ucs_text_append(text, size, "%s%u (%s%s)", i == 0 ? "" : ", ", entries[i].gid_index, gid,
                        types[entries[i].gid_type]);
    }
}

static void use_index(uct_verbs_port_record_t *record, const table_t *table, unsigned index,
                      const struct ifaddrs *addresses, ucs_reason_t *why)
{
    char list[UCS_REASON_MAX];

    for (unsigned i = 0; i < table->count; i++) {
        if (table->entries[i].gid_index == index) {
            add_source(record, &table->entries[i], addresses);
            list_indexes(&table->entries[i], 1, list, sizeof(list));
            uct_verbs_note(&record->facts, "gids", "1", "set by IB_GID_INDEX: %s", list);
            return;
        }
    }
    list_indexes(table->entries, table->count, list, sizeof(list));
    ucs_reason_format(why, "IB_GID_INDEX=%u names no GID of this port; valid: %s", index, list);
}

static void use_best(uct_verbs_port_record_t *record, const table_t *table,
                     const struct ifaddrs *addresses, ucs_reason_t *why)
{
    struct ibv_gid_entry chosen[UCT_VERBS_SOURCES_MAX];
    unsigned count = uct_verbs_choose_gids(table->entries, table->count, chosen);
    char list[UCS_REASON_MAX];

    for (unsigned i = 0; i < count; i++) {
        add_source(record, &chosen[i], addresses);
    }
    if (record->port.link == UCT_VERBS_IWARP) {
        uct_verbs_note_number(&record->facts, "gids", count,
                              "of the %u IP addresses of the port's interface", table->count);
        ucs_reason_format(why, "the port has no network interface with an IP address");
        return;
    }
    list_indexes(chosen, count, list, sizeof(list));
    uct_verbs_note_number(&record->facts, "gids", count, "of %u read; best first: %s", table->count,
                          list);
    ucs_reason_format(why, "the port has no GID that can be read");
}

bool uct_verbs_find_sources(const uct_verbs_survey_t *survey, uct_verbs_port_record_t *record,
                            int table_length, ucs_reason_t *why)
{
    const uct_verbs_port_t *port = &record->port;
    int index =
        port->link == UCT_VERBS_IWARP ? UCS_NUMBER_AUTO : survey->process->settings->ib_gid_index;
    struct ifaddrs *addresses = NULL;
    table_t table = {.count = 0};

    if (uct_verbs_link_has_ip(port->link) && getifaddrs(&addresses) != 0) {
        addresses = NULL;
    }
    if (port->link == UCT_VERBS_IWARP) {
        read_interface(interface_of(survey, port), addresses, &table);
    } else if (port->link == UCT_VERBS_ROCE || index >= 0) {
        read_table(port, table_length > 0 ? ucs_min(table_length, UCT_VERBS_GIDS_MAX) : 0, &table);
    } else {
        read_table(port, 1, &table);
    }

    if (index >= 0) {
        use_index(record, &table, (unsigned)index, addresses, why);
        if (record->source_count == 0) {
            uct_verbs_report_loss(survey->process, record->name, why);
        }
    } else {
        use_best(record, &table, addresses, why);
    }
    if (addresses != NULL) {
        freeifaddrs(addresses);
    }
    return record->source_count > 0;
}
