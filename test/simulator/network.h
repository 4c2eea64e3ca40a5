/*
 * Two hosts and the links between them. Everything here is the work of kernels, adapters and
 * switches, and goes on while a worker is paused. Its memory lasts until the schedule ends.
 */
#ifndef TEST_SIMULATOR_NETWORK_H
#define TEST_SIMULATOR_NETWORK_H

#include "simulator.h"

#include <uct/api/transport.h>

#define LINKS_MAX 3

typedef struct end end_t;
typedef struct transfer transfer_t;

typedef enum packet_kind {
    PACKET_CONNECT,
    PACKET_BYTES,
    PACKET_GOODBYE,
    PACKET_BARE, /* RDMA: a probe, or credits */
    PACKET_WRITE,
    PACKET_READ,
    PACKET_READ_REPLY
} packet_kind_t;

/* Sent until it is acknowledged, and taken only in order. */
typedef struct packet {
    struct packet *next;
    struct packet *next_unread;
    packet_kind_t kind;
    uint64_t number;
    size_t length;
    char *bytes;         /* RDMA: NULL until the device has fetched them */
    uint64_t stream_end; /* PACKET_BYTES */
    transfer_t *transfer;
    size_t offset; /* in the transfer */
} packet_t;

typedef enum flight_kind {
    FLIGHT_PACKET,
    FLIGHT_ACK,
    FLIGHT_PROBE,
    FLIGHT_PROBE_ANSWER,
    FLIGHT_RESET
} flight_kind_t;

/* One passage over a link. */
typedef struct flight {
    struct flight *next;
    flight_kind_t kind;
    uint64_t arrival;
    end_t *to;
    packet_t *packet;
    uint64_t ack;
    uint64_t window_end;
} flight_t;

/* One direction of a link. */
typedef struct way {
    flight_t *first;
    flight_t *last;
    uint64_t busy_until;
    uint64_t held_until;
    unsigned losses; /* faults that make it drop everything */
} way_t;

/* One host's end of a link. */
typedef struct port {
    const uct_device_t *device; /* NULL while no worker listens */
    unsigned outages;
    bool has_news; /* the worker is yet to hear of a change in those */
} port_t;

typedef struct link {
    char name[8];
    bool is_rdma;
    bool judges_loss;
    bool is_dead; /* for good */
    uint32_t megabits;
    uint64_t delay;
    uint64_t retry_time;
    size_t window;
    size_t packet_max;
    way_t ways[SIDES]; /* by sender */
    port_t ports[SIDES];
} link_t;

typedef enum end_state {
    END_UNBORN,  /* the far end has dialled, and no packet has arrived */
    END_RINGING, /* RDMA: it takes the worker to answer */
    END_DIALLING,
    END_OPEN,
    END_CLOSING, /* closed by its owner, and still sending what it holds */
    END_DEAD
} end_state_t;

/* One end of a connection. */
struct end {
    TAILQ_ENTRY(end) network_link;
    char name[24];
    link_t *link;
    int side;
    end_t *far;
    end_state_t state;
    struct lane *lane; /* NULL before the worker has it, and after it has closed it */
    bool awaits_accept;
    bool is_rail;
    bool is_severed; /* nothing passes, though the link may work */
    bool is_wedged;  /* its completions never come */

    packet_t *unacked;
    packet_t *unsent;
    packet_t *newest;
    uint64_t queued_count;
    uint64_t sent_count;
    uint64_t acked_count;
    uint64_t completed_count; /* the same, unless it is wedged */
    size_t flying_bytes;
    uint64_t written;
    uint64_t acked_bytes;
    uint64_t window_end;
    uint64_t silent_until; /* a dial waits for its introduction */
    uint64_t timer;        /* 0 while stopped */
    unsigned retries;
    uint64_t idle_limit; /* TCP: the silence after which keepalive ends it */
    uint64_t headway;    /* grows whenever an answer that was owed comes */

    uint64_t received_count;
    packet_t *unread;
    packet_t *last_unread;
    size_t unread_offset;
    uint64_t consumed;
    uint64_t announced; /* `consumed`, as last told to the far end */

    transfer_t *transfers; /* oldest first */
    transfer_t *last_transfer;
    uint32_t first_stamp;
    uint32_t stamp;

    /* The order of moves. The counts are the number of lanes that its node had had by then. */
    unsigned selected_after;
    unsigned attached_as;
    uint64_t left_unread_at; /* when it was closed with bytes that nobody had read, or 0 */
    bool knows_peer_moved;   /* it is a lane, and has heard from the far end as such */

    ucs_status_t error; /* for its owner, after all that is unread */
    const char *cause;
    uint64_t failed_at;
    bool is_refused;
    bool may_be_refusal;
};

typedef struct network {
    link_t links[LINKS_MAX];
    unsigned link_count;
    int shut_in_side; /* its TCP dials get no answer, as the other is behind NAT; or NO_SIDE */
    bool uses_sidelines;
    bool is_killed[SIDES];
    uint64_t kept_alive_at[SIDES];  /* the last arrival that put off the keepalive of an idle end */
    uint64_t tether_lost_at[SIDES]; /* when a TCP connection beside an RDMA lane last timed out */
    bool has_work;                  /* some end may have something to send */
    TAILQ_HEAD(, end) ends;
    unsigned connection_count;
    unsigned lane_count;
    struct registration *registrations;
    uint32_t key_count;
} network_t;

extern network_t network;

/* network.c */

void network_create(void);
uint64_t network_next_time(void);
void network_run(void);

/** Returns the dialling end of a new connection. */
end_t *network_connect(link_t *link, int side);

void network_send(end_t *from, flight_kind_t kind, packet_t *packet);

/** What the kernel does when a process dies. Its worker can reach nothing from here on. */
void network_kill(int side);

void network_check_released(void);

/* wire.c */

packet_t *wire_queue(end_t *end, packet_kind_t kind, size_t length);

/** Sends what may be sent, and handles a timer that is due. */
void wire_run(end_t *end);
void wire_arrive(const flight_t *flight);

/** Opens the end that was dialled. */
void wire_answer(end_t *end);

/** The owner has taken the first @a length unread bytes. */
void wire_consume(end_t *end, size_t length);

bool wire_is_owed_answer(const end_t *end);
void wire_close(end_t *end);

/** Stops the end at once. Its owner is told, after what had arrived. */
void wire_fail(end_t *end, ucs_status_t status, const char *cause);

/* device.c */

struct transfer {
    transfer_t *next;
    uct_transfer_t order;
    uint64_t last_packet; /* its number */
    uint32_t local_key;   /* 0 if the transfer registers its own buffer */
    uint32_t stamp_read;
    bool has_all_replies;
};

ucs_status_t device_start(end_t *end, const uct_transfer_t *order);
void device_register(const end_t *end, void *address, size_t length, bool readable, bool writable,
                     bool is_offer, uct_memory_t *memory);

/** Fills a packet that is about to leave for the first time. May fail the connection. */
void device_fetch(end_t *end, packet_t *packet);
void device_take(end_t *end, const packet_t *packet);

/** Removes and returns the oldest transfer, if it is over. */
transfer_t *device_next_completion(end_t *end);

void device_check_released(void);

/* lanes.c */

uct_conn_t *lane_create(end_t *end);
end_t *lane_end(const uct_conn_t *conn);

/** Raises the events that are due on the end's lane. Returns their number. */
unsigned lane_poll(end_t *end);

/* transports.c */

void transports_list_devices(uct_device_list_t *list);
void transports_address_text(const link_t *link, int side, char text[UCT_ADDRESS_TEXT_MAX]);

#endif
