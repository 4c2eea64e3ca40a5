#include "rank.h"

#include <stdlib.h>

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* The lanes are declared best first. */
static int compare_worth(const ucp_candidate_t *a, const ucp_candidate_t *b)
{
    if (a->lane != b->lane) {
        return compare(a->lane, b->lane);
    }
    if (a->last_resort != b->last_resort) {
        return compare(a->last_resort, b->last_resort);
    }
    return compare(b->megabits, a->megabits);
}

static int compare_candidates(const void *left, const void *right)
{
    const ucp_candidate_t *a = left;
    const ucp_candidate_t *b = right;
    int worth = compare_worth(a, b);

    if (worth != 0) {
        return worth;
    }
    if (a->is_socket != b->is_socket) {
        return compare(b->is_socket, a->is_socket);
    }
    if (a->route != b->route) {
        return compare(a->route, b->route);
    }
    if (a->numa_distance != b->numa_distance) {
        return compare(a->numa_distance, b->numa_distance);
    }
    return compare(a->order, b->order);
}

void ucp_rank_candidates(ucp_candidate_t *candidates, size_t count)
{
    qsort(candidates, count, sizeof(*candidates), compare_candidates);
}

static int compare_sidelines(const void *left, const void *right)
{
    const ucp_candidate_t *a = left;
    const ucp_candidate_t *b = right;
    int need = compare(a->device->transport->needs_sideline, b->device->transport->needs_sideline);

    return need != 0 ? need : compare_candidates(a, b);
}

void ucp_rank_sidelines(ucp_candidate_t *candidates, size_t count)
{
    qsort(candidates, count, sizeof(*candidates), compare_sidelines);
}

bool ucp_rank_is_downgrade(const ucp_candidate_t *missed, const ucp_candidate_t *used)
{
    /* A last resort was never expected to work, unless all that is left is a worse lane. */
    return compare_worth(missed, used) < 0 && (!missed->last_resort || missed->lane != used->lane);
}

static ucp_candidate_t worth_of(const uct_device_t *device)
{
    bool is_alive = device->usable || device->setup_only;

    return (ucp_candidate_t){
        .lane = device->transport->lane,
        .last_resort = !is_alive || (device->address.flags & UCT_ADDRESS_LAST_RESORT),
        .megabits = is_alive ? device->address.megabits : 0,
    };
}

/* An insertion sort, because it is stable. */
void ucp_rank_devices(uct_device_list_t *list)
{
    for (size_t i = 1; i < list->count; i++) {
        uct_device_t device = list->devices[i];
        ucp_candidate_t worth = worth_of(&device);
        size_t place = i;

        for (; place > 0; place--) {
            ucp_candidate_t previous = worth_of(&list->devices[place - 1]);

            if (compare_worth(&previous, &worth) <= 0) {
                break;
            }
            list->devices[place] = list->devices[place - 1];
        }
        list->devices[place] = device;
    }
}
