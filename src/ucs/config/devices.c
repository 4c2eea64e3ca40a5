/* NET_DEVICES: matching the names in the list against the devices of this host. */
#include "parse.h"

static bool names_device(ucs_word_t name, const char *device)
{
    ucs_word_t port = ucs_word(device);
    ucs_word_t adapter;

    if (ucs_word_is(name, device)) {
        return true;
    }
    /* NIXL appends ":1" to every name, a network interface's too. */
    if (ucs_word_take_suffix(&name, ":1")) {
        return ucs_word_is(name, device);
    }
    /* "mlx5_0" stands for all of that adapter's ports. */
    ucs_word_split(&port, ':', &adapter);
    return ucs_word_equal(name, adapter);
}

bool ucs_device_list_allows(const char *text, const char *device)
{
    ucs_name_list_t list = ucs_name_list(text);
    ucs_word_t name;

    while (ucs_name_list_next(&list, &name)) {
        if (ucs_word_is(name, "all") || names_device(name, device)) {
            return !list.bans;
        }
    }
    return list.bans;
}

ucs_status_t ucs_device_list_check(const char *text, const char *const *known, size_t count,
                                   ucs_reason_t *why)
{
    ucs_name_list_t list = ucs_name_list(text);
    ucs_word_t name;

    while (ucs_name_list_next(&list, &name)) {
        ucs_nearest_t nearest = {.word = name};
        bool found = ucs_word_is(name, "all");

        for (size_t i = 0; i < count && !found; i++) {
            found = names_device(name, known[i]);
            ucs_nearest_offer(&nearest, known[i]);
        }
        if (!found) {
            if (count == 0) {
                ucs_nearest_offer(&nearest, "all");
            }
            return ucs_reason_unknown(why, "device", &nearest);
        }
    }
    return UCS_OK;
}
