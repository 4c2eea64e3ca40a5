#include "packets.h"

#include <tools/clock.h>

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first rounds may wait for ARP, or open a stateful firewall for the other side's. */
#define ROUNDS     6
#define ROUND_NS   (100 * TOOL_NS_PER_MS)
#define PACKET_MAX 16384

#define IPV4_HEADERS 28
#define IPV6_HEADERS 48

/* The usual MTUs of tunnels and links. */
static const unsigned ladder[] = {64, 576, 1280, 1400, 1450, 1500, 2044, 4092, 4200, 8950, 9000};

/* Calls bind() or connect() with the address of @a port, which may be link-local on @a device. */
static bool attach(int *fd, const doctor_port_t *port, unsigned number, const char *device)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_DGRAM,
                                   .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    bool is_scoped = strncmp(port->address, "fe80:", strlen("fe80:")) == 0;
    char host[sizeof(port->address) + sizeof(port->device)];
    struct addrinfo *found;
    char service[16];
    bool ok;

    snprintf(host, sizeof(host), "%s%s%s", port->address, is_scoped ? "%" : "",
             is_scoped ? device : "");
    snprintf(service, sizeof(service), "%u", number);
    if (getaddrinfo(host, service, &hints, &found) != 0) {
        return false;
    }
    if (*fd < 0) {
        *fd = socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        ok = *fd >= 0 && bind(*fd, found->ai_addr, found->ai_addrlen) == 0;
    } else {
        ok = connect(*fd, found->ai_addr, found->ai_addrlen) == 0;
    }
    freeaddrinfo(found);
    return ok;
}

/* Returns the socket's port, or 0. Its packets are never fragmented, whatever ICMP has said. */
static unsigned open_socket(int *fd, const doctor_port_t *port)
{
    const int probe = IP_PMTUDISC_PROBE;
    const int probe6 = IPV6_PMTUDISC_PROBE;
    struct sockaddr_in6 bound = {0}; /* IPv4 has its port in the same place. */
    socklen_t length = sizeof(bound);

    if (!attach(fd, port, 0, port->device) ||
        getsockname(*fd, (struct sockaddr *)&bound, &length) != 0) {
        return 0;
    }
    setsockopt(*fd, IPPROTO_IP, IP_MTU_DISCOVER, &probe, sizeof(probe));
    setsockopt(*fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, &probe6, sizeof(probe6));
    return ntohs(bound.sin6_port);
}

/* An error belongs to an earlier packet, or is a loss that the peer will report. */
static void send_round(int fd, unsigned full_size, unsigned headers)
{
    static const char zeros[PACKET_MAX];

    for (size_t i = 0; i < sizeof(ladder) / sizeof(*ladder) && ladder[i] < full_size; i++) {
        if (send(fd, zeros, ladder[i] - headers, 0) < 0) {
            send(fd, zeros, ladder[i] - headers, 0);
        }
    }
    if (send(fd, zeros, full_size - headers, 0) < 0) {
        send(fd, zeros, full_size - headers, 0);
    }
}

static void receive_round(int fd, unsigned headers, unsigned *largest)
{
    struct pollfd watch = {.fd = fd, .events = POLLIN};
    uint64_t end = tool_now_ns() + ROUND_NS;
    char byte;

    while (tool_now_ns() < end) {
        ssize_t length = poll(&watch, 1, 10) > 0 ? recv(fd, &byte, 1, MSG_TRUNC) : -1;

        if (length >= 0 && length + headers > *largest) {
            *largest = (unsigned)length + headers;
        }
    }
}

static bool trade_number(doctor_talk_t *talk, unsigned own, unsigned *theirs)
{
    json_t *reply = doctor_trade(talk, json_pack("{sI}", "number", (json_int_t)own), NULL);
    json_int_t number = json_integer_value(json_object_get(reply, "number"));
    bool was_heard = reply != NULL;

    *theirs = number > 0 && number <= UINT16_MAX ? (unsigned)number : 0;
    json_decref(reply);
    return was_heard;
}

static bool exchange(doctor_talk_t *talk, int fd, unsigned headers, doctor_packets_t *packets)
{
    unsigned *arrived = &packets->largest[doctor_other(talk->side)];
    unsigned unused;

    for (unsigned round = 0; round < ROUNDS; round++) {
        send_round(fd, packets->full_size, headers);
        receive_round(fd, headers, arrived);
    }
    /* Only now has the peer surely sent its last. */
    if (!trade_number(talk, 0, &unused)) {
        return false;
    }
    receive_round(fd, headers, arrived);
    return trade_number(talk, *arrived, &packets->largest[talk->side]);
}

bool doctor_send_packets(doctor_talk_t *talk, const unsigned ports[DOCTOR_SIDES],
                         doctor_packets_t *packets)
{
    doctor_side_t other = doctor_other(talk->side);
    const doctor_port_t *here = &talk->hosts[talk->side].ports[ports[talk->side]];
    const doctor_port_t *there = &talk->hosts[other].ports[ports[other]];
    unsigned headers = strchr(here->address, ':') != NULL ? IPV6_HEADERS : IPV4_HEADERS;
    unsigned mtu = here->mtu < there->mtu ? here->mtu : there->mtu;
    unsigned peer_is_ready = 0;
    unsigned peer_port = 0;
    int fd = -1;

    *packets = (doctor_packets_t){.full_size = mtu < PACKET_MAX ? mtu : PACKET_MAX};

    unsigned own_port = open_socket(&fd, here);
    bool ok = trade_number(talk, own_port, &peer_port);
    bool is_ready = ok && own_port != 0 && peer_port != 0 && mtu > ladder[0] &&
                    attach(&fd, there, peer_port, here->device);

    ok = ok && trade_number(talk, is_ready, &peer_is_ready);
    packets->were_sent = is_ready && peer_is_ready != 0;
    ok = ok && (!packets->were_sent || exchange(talk, fd, headers, packets));
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}
