#include "simulator.h"

#include <uct/datagram/packet.h>

#include <stdlib.h>
#include <string.h>

/* Streams repeat a random pattern. Its length is prime, so no likely slip goes unnoticed. */
#define PATTERN_LENGTH 262139
#define WRITE_MAX      (64 * UCS_KIB)

#define RECEIVE_BATCH 16
#define REFUSAL_TIME  (5 * UCS_USEC)

typedef struct sim_packet {
    STAILQ_ENTRY(sim_packet) link;
    const uct_datagram_t *target; /* NULL once that engine is gone */
    bool fresh;
    size_t length;
    char bytes[];
} sim_packet_t;

typedef struct sim_event {
    uint64_t time;
    uint64_t serial; /* breaks ties */
    sim_end_t *end;
    sim_packet_t *packet; /* which arrives; with none, the end wakes */
} sim_event_t;

static char pattern[PATTERN_LENGTH + WRITE_MAX];
static sim_t *current;

static bool chance(unsigned per_thousand)
{
    return per_thousand != 0 && random_below(1000) < per_thousand;
}

void *__real_ucs_buffer_get(ucs_buffers_t *buffers, size_t size);
void *__wrap_ucs_buffer_get(ucs_buffers_t *buffers, size_t size);

void *__wrap_ucs_buffer_get(ucs_buffers_t *buffers, size_t size)
{
    if (current != NULL && buffers == &current->buffers && chance(current->memory_failures)) {
        return NULL;
    }
    return __real_ucs_buffer_get(buffers, size);
}

static bool earlier(const sim_event_t *a, const sim_event_t *b)
{
    return a->time != b->time ? a->time < b->time : a->serial < b->serial;
}

static void push_event(sim_t *sim, uint64_t time, sim_end_t *end, sim_packet_t *packet)
{
    sim_event_t event = {time, sim->event_serial++, end, packet};
    size_t at = sim->event_count++;

    if (at == sim->event_capacity) {
        sim_event_t *grown = realloc(sim->events, (2 * at + 64) * sizeof(event));

        REQUIRE(grown != NULL);
        sim->events = grown;
        sim->event_capacity = 2 * at + 64;
    }
    for (; at > 0 && earlier(&event, &sim->events[(at - 1) / 2]); at = (at - 1) / 2) {
        sim->events[at] = sim->events[(at - 1) / 2];
    }
    sim->events[at] = event;
}

static sim_event_t pop_event(sim_t *sim)
{
    sim_event_t *events = sim->events;
    sim_event_t first = events[0];
    sim_event_t last = events[--sim->event_count];
    size_t at = 0;

    for (size_t child = 1; child < sim->event_count; child = 2 * at + 1) {
        if (child + 1 < sim->event_count && earlier(&events[child + 1], &events[child])) {
            child++;
        }
        if (!earlier(&events[child], &last)) {
            break;
        }
        events[at] = events[child];
        at = child;
    }
    events[at] = last;
    return first;
}

static void wake_by(sim_end_t *end, uint64_t time)
{
    if (time >= end->wake_at) {
        return;
    }
    time = ucs_max(ucs_max(time, end->sim->now), end->woke_at + end->period);
    time = ucs_max(time, end->paused_until) + random_below(end->latency + 1);
    if (time < end->wake_at) {
        end->wake_at = time;
        push_event(end->sim, time, end, NULL);
    }
}

/* Returns when the datagram reaches the other side, or UCS_TIME_NEVER. */
static uint64_t cross(sim_link_t *link, size_t length, uint64_t now)
{
    uint64_t start = ucs_max(link->busy_until, now * 1000);

    link->offered++;
    if ((start - now * 1000) * link->gigabits / 8000 + length > link->queue) {
        link->overflowed++;
        return UCS_TIME_NEVER;
    }
    link->busy_until = start + length * 8000 / link->gigabits;
    link->last_arrival = ucs_max(link->last_arrival, link->busy_until / 1000 + link->delay +
                                                         random_below(link->jitter + 1));
    if (chance(link->loss)) {
        return UCS_TIME_NEVER;
    }
    return link->last_arrival + (chance(link->reordering) ? random_below(link->reorder_delay) : 0);
}

/* Returns whether this is the first transmission of some data. */
static bool count_transmission(sim_end_t *end, const uct_datagram_header_t *header)
{
    if (!(header->control & UCT_DATAGRAM_DATA)) {
        end->acks_sent++;
        return false;
    }
    end->data_sent++;
    if (header->sequence != end->next_fresh) {
        end->repeats++;
        return false;
    }
    end->next_fresh++;
    return true;
}

static bool transmit(void *owner, const void *header, size_t header_length, const void *payload,
                     size_t payload_length)
{
    sim_end_t *end = owner;
    size_t length = header_length + payload_length;
    uint64_t arrival;
    bool fresh;

    REQUIRE(length <= end->sim->size_max);
    if (end->refused || chance(end->refusals)) {
        end->refused = true;
        return false;
    }
    fresh = count_transmission(end, header);
    arrival = cross(end->link, length, end->sim->now);
    while (arrival != UCS_TIME_NEVER) {
        sim_packet_t *packet = malloc(sizeof(*packet) + length);

        REQUIRE(packet != NULL);
        *packet = (sim_packet_t){.target = end->peer->engine, .fresh = fresh, .length = length};
        memcpy(packet->bytes, header, header_length);
        memcpy(packet->bytes + header_length, payload, payload_length);
        push_event(end->sim, arrival, end->peer, packet);
        fresh = false;
        arrival = chance(end->link->duplication)
                      ? arrival + random_below(end->link->reorder_delay + 1)
                      : UCS_TIME_NEVER;
    }
    return true;
}

static char *stream_at(const sim_end_t *writer, uint64_t position)
{
    return pattern + (writer->pattern_start + position) % PATTERN_LENGTH;
}

static void write_some(sim_end_t *end)
{
    while (end->written < end->to_write && uct_datagram_has_room(end->engine)) {
        size_t wanted = end->write_bits != 0 ? random_size(end->write_bits) : WRITE_MAX;
        size_t length = ucs_min(ucs_min(wanted, WRITE_MAX), end->to_write - end->written);
        size_t cut = random_below(length + 1);
        char *bytes = stream_at(end, end->written);
        struct iovec iov[] = {{bytes, cut}, {NULL, 0}, {bytes + cut, length - cut}};
        size_t taken = uct_datagram_write(end->engine, iov, ucs_array_size(iov), end->sim->now);

        REQUIRE(taken <= length);
        REQUIRE(taken == length || !uct_datagram_has_room(end->engine));
        end->written += taken;
    }
}

static void deliver(void *owner, const void *data, size_t length)
{
    sim_end_t *end = owner;

    REQUIRE(length != 0 && end->received + length <= end->peer->written);
    REQUIRE(memcmp(data, stream_at(end->peer, end->received), length) == 0);
    end->received += length;
    if (end->replies) {
        end->to_write += length;
        write_some(end);
    }
}

static void arrive(sim_end_t *end, sim_packet_t *packet)
{
    STAILQ_INSERT_TAIL(&end->ring, packet, link);
    end->ring_fresh += packet->fresh;
    REQUIRE(end->ring_fresh <= end->ring_size);
    wake_by(end, end->sim->now);
}

static void read_ring(sim_end_t *end)
{
    sim_packet_t *packet;

    for (unsigned i = 0; i < RECEIVE_BATCH && (packet = STAILQ_FIRST(&end->ring)) != NULL; i++) {
        bool taken;

        STAILQ_REMOVE_HEAD(&end->ring, link);
        end->ring_fresh -= packet->fresh;
        taken = uct_datagram_receive(end->engine, packet->bytes, packet->length, end->sim->now);
        REQUIRE(!taken || packet->target == end->engine);
        free(packet);
    }
}

/* It comes back only when the engine asks, so an engine that forgets a timer stalls. */
static void wake(sim_end_t *end)
{
    uint64_t now = end->sim->now;
    uint64_t deadline;

    end->wake_at = UCS_TIME_NEVER;
    if (now < end->paused_until) {
        wake_by(end, now);
        return;
    }
    end->woke_at = now;
    end->refused = false;
    do {
        read_ring(end);
        uct_datagram_advance(end->engine, now);
        write_some(end);
    } while (!STAILQ_EMPTY(&end->ring));

    deadline = uct_datagram_deadline(end->engine);
    REQUIRE(deadline > now);
    wake_by(end, end->refused ? ucs_min(deadline, now + REFUSAL_TIME) : deadline);
}

static void wake_all(sim_t *sim)
{
    for (unsigned i = 0; i < sim->count; i++) {
        wake_by(&sim->near[i], sim->now);
        wake_by(&sim->far[i], sim->now);
    }
}

static bool step(sim_t *sim, uint64_t until)
{
    sim_event_t event;

    if (sim->event_count == 0 || sim->events[0].time > until) {
        return false;
    }
    event = pop_event(sim);
    sim->now = event.time;
    if (event.packet != NULL) {
        arrive(event.end, event.packet);
    } else if (event.time == event.end->wake_at) {
        wake(event.end);
    }
    return true;
}

void sim_run(sim_t *sim, uint64_t duration)
{
    uint64_t until = sim->now + duration;

    wake_all(sim);
    while (step(sim, until)) {
    }
    sim->now = until;
}

static bool has_finished(const sim_end_t *end)
{
    if (end->written != end->to_write || !uct_datagram_delivered(end->engine)) {
        return false;
    }
    REQUIRE_EQ(end->peer->received, end->written);
    return true;
}

uint64_t sim_finish(sim_t *sim, uint64_t time_limit)
{
    uint64_t start = sim->now;

    wake_all(sim);
    for (unsigned i = 0; i < sim->count; i++) {
        while (!has_finished(&sim->near[i]) || !has_finished(&sim->far[i])) {
            bool in_time = step(sim, start + time_limit);

            REQUIRE(in_time);
        }
    }
    return sim->now - start;
}

static uint32_t random_token(void)
{
    return (uint32_t)(ONE_IN(2) ? random_word() : UINT32_MAX - random_below(500));
}

static void start_end(sim_end_t *end, uint32_t own_token, uint32_t peer_token, unsigned window,
                      unsigned peer_window)
{
    static const uct_datagram_ops_t ops = {.transmit = transmit, .deliver = deliver};
    sim_t *sim = end->sim;
    uct_datagram_config_t config = {
        .ops = &ops,
        .owner = end,
        .buffers = &sim->buffers,
        .size_max = sim->size_max,
        .own_token = own_token,
        .peer_token = peer_token,
        .own_window = window,
        .peer_window = peer_window,
        /* A handshake measures roughly, if at all. */
        .round_trip = ONE_IN(4) ? 0 : 2 * sim->forward.delay * (1 + random_below(4)),
    };

    end->engine = uct_datagram_create(&config, sim->now);
    REQUIRE(end->engine != NULL);
    end->ring_size = window;
    end->next_fresh = peer_token;
    end->pattern_start = random_below(PATTERN_LENGTH);
    end->to_write = end->written = end->received = 0;
}

static void place_end(sim_t *sim, sim_end_t *end, sim_end_t *peer, sim_link_t *link)
{
    *end = (sim_end_t){.sim = sim, .peer = peer, .link = link, .wake_at = UCS_TIME_NEVER};
    STAILQ_INIT(&end->ring);
}

sim_end_t *sim_connect(sim_t *sim, unsigned near_window, unsigned far_window)
{
    sim_end_t *near = &sim->near[sim->count];
    sim_end_t *far = &sim->far[sim->count++];
    uint32_t near_token = random_token();
    uint32_t far_token = random_token();

    place_end(sim, near, far, &sim->forward);
    place_end(sim, far, near, &sim->backward);
    start_end(near, near_token, far_token, near_window, far_window);
    start_end(far, far_token, near_token, far_window, near_window);
    return near;
}

static void stop_end(sim_end_t *end)
{
    sim_packet_t *packet;

    for (size_t i = 0; i < end->sim->event_count; i++) {
        packet = end->sim->events[i].packet;
        if (packet != NULL && end->sim->events[i].end == end) {
            packet->target = NULL;
            packet->fresh = false;
        }
    }
    for (packet = STAILQ_FIRST(&end->ring); packet != NULL; packet = STAILQ_NEXT(packet, link)) {
        packet->target = NULL;
        packet->fresh = false;
    }
    end->ring_fresh = 0;
    uct_datagram_destroy(end->engine);
}

void sim_reconnect(sim_end_t *near, unsigned window)
{
    /* The worst of luck: the old numbers fall within the new windows, so only the tokens differ. */
    uint32_t near_token = near->peer->next_fresh + 1;
    uint32_t far_token = near->next_fresh + 1;

    stop_end(near);
    stop_end(near->peer);
    start_end(near, near_token, far_token, window, window);
    start_end(near->peer, far_token, near_token, window, window);
}

static void fill_pattern(void)
{
    uint64_t state = 1;

    for (size_t i = 0; i < PATTERN_LENGTH; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        pattern[i] = (char)(state >> 56);
    }
    memcpy(pattern + PATTERN_LENGTH, pattern, WRITE_MAX);
}

sim_t *sim_create(const sim_link_t *link, size_t size_max)
{
    if (pattern[0] == 0) {
        fill_pattern();
    }
    current = calloc(1, sizeof(*current));
    REQUIRE(current != NULL);
    current->now = UCS_SEC;
    current->forward = current->backward = *link;
    current->size_max = size_max;
    return current;
}

static void free_end(sim_end_t *end)
{
    sim_packet_t *packet;

    uct_datagram_destroy(end->engine);
    while ((packet = STAILQ_FIRST(&end->ring)) != NULL) {
        STAILQ_REMOVE_HEAD(&end->ring, link);
        free(packet);
    }
}

void sim_destroy(sim_t *sim)
{
    for (unsigned i = 0; i < sim->count; i++) {
        free_end(&sim->near[i]);
        free_end(&sim->far[i]);
    }
    for (size_t i = 0; i < sim->event_count; i++) {
        free(sim->events[i].packet);
    }
    REQUIRE_EQ(sim->buffers.used_bytes, 0);
    ucs_buffers_cleanup(&sim->buffers);
    free(sim->events);
    free(sim);
    current = NULL;
}
