#include "controls.h"

#include "calls.h"
#include "rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

model_t model;

static bool is_loaded;

static const struct {
    const char *name;
    bool *flag;
    uint32_t *number;
} modifiers[] = {
    {"no_srq", .flag = &model.no_srq},
    {"srq_refused", .flag = &model.srq_refused},
    {"no_rc", .flag = &model.no_rc},
    {"no_ud", .flag = &model.no_ud},
    {"no_cm", .flag = &model.no_cm},
    {"no_devx", .flag = &model.no_devx},
    {"no_traffic_class", .flag = &model.no_traffic_class},
    {"roce_v1_only", .flag = &model.roce_v1_only},
    {"old_kernel", .flag = &model.old_kernel},
    {"dmabuf", .flag = &model.has_dmabuf},
    {"peermem", .flag = &model.has_peermem},
    {"gpu_unreachable", .flag = &model.gpu_unreachable},
    {"max_qps", .number = &model.max_qps},
    {"hidden_gids", .number = &model.hidden_gids},
    {"rc_inline", .number = &model.rc_inline},
    {"ud_inline", .number = &model.ud_inline},
    {"mtu", .number = &model.mtu},
    {"max_message", .number = &model.max_message},
};

void parse_list(const char *list, void (*parse)(char *item))
{
    char copy[512];
    char *rest = copy;

    if (snprintf(copy, sizeof(copy), "%s", list == NULL ? "" : list) >= (int)sizeof(copy)) {
        give_up("the list '%s' is too long", list);
    }
    while (rest != NULL) {
        char *item = strsep(&rest, ",");

        if (*item != '\0') {
            parse(item);
        }
    }
}

uint32_t parse_number(const char *text)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);

    if (end == text || *end != '\0' || number > UINT32_MAX) {
        give_up("'%s' is not a number", text);
    }
    return number;
}

static void apply_modifier(char *value)
{
    const char *name = strsep(&value, "=");

    for (size_t i = 0; i < sizeof(modifiers) / sizeof(*modifiers); i++) {
        if (strcmp(name, modifiers[i].name) != 0) {
            continue;
        }
        if (value == NULL && modifiers[i].flag != NULL) {
            *modifiers[i].flag = true;
            return;
        }
        if (value != NULL && modifiers[i].number != NULL) {
            *modifiers[i].number = parse_number(value);
            return;
        }
    }
    give_up("there is no modifier '%s%s'", name, value == NULL ? "" : "=N");
}

bool controls_are_loaded(void)
{
    return __atomic_load_n(&is_loaded, __ATOMIC_ACQUIRE);
}

void controls_load(void)
{
    if (controls_are_loaded()) {
        return;
    }
    lock();
    if (!is_loaded) {
        const char *profile = getenv("LANEWAY_TEST_PROFILE");

        model = profile_find(profile == NULL ? "" : profile);
        parse_list(getenv("LANEWAY_TEST_DEVICE"), apply_modifier);
        faults_set(getenv("LANEWAY_TEST_FAULTS"));
        __atomic_store_n(&is_loaded, true, __ATOMIC_RELEASE);
    }
    unlock();
}

void controls_forget(void)
{
    is_loaded = false;
}
