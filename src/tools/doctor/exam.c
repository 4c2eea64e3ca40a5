#include "exam.h"

#include <tools/error.h>

#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Empty on a socket pair. A server that listens on both families sees IPv4 as mapped. */
static const char *control_address(const doctor_talk_t *talk, bool of_peer, char text[NI_MAXHOST])
{
    static const char mapped[] = "::ffff:";
    struct sockaddr_storage name = {0};
    socklen_t length = sizeof(name);
    int fd = talk->control->fd;

    if ((of_peer ? getpeername(fd, (struct sockaddr *)&name, &length)
                 : getsockname(fd, (struct sockaddr *)&name, &length)) != 0 ||
        name.ss_family == AF_UNIX ||
        getnameinfo((struct sockaddr *)&name, length, text, NI_MAXHOST, NULL, 0, NI_NUMERICHOST) !=
            0) {
        return "";
    }
    text[strcspn(text, "%")] = '\0';
    return text + (strncmp(text, mapped, strlen(mapped)) == 0 ? strlen(mapped) : 0);
}

static bool control_has_address(const doctor_talk_t *talk, bool of_peer, const char *address)
{
    char text[NI_MAXHOST];

    return strcmp(control_address(talk, of_peer, text), address) == 0;
}

static bool greet_server(doctor_talk_t *talk, doctor_exam_t *exam)
{
    json_t *reply = doctor_trade(talk,
                                 json_pack("{si so}", "patience", (int)talk->patience, "host",
                                           doctor_host_pack(&talk->hosts[DOCTOR_CLIENT])),
                                 NULL);
    bool was_heard = reply != NULL;
    const char *seen_as = tool_json_get_text(reply, "client_address");

    if (!control_has_address(talk, false, seen_as)) {
        doctor_set_name(exam->client_seen_as, seen_as);
    }
    doctor_host_unpack(reply, &talk->hosts[DOCTOR_SERVER]);
    json_decref(reply);
    return was_heard;
}

/* @a order is for the client, apart from its port and role. */
static bool try_one_way(doctor_talk_t *talk, const unsigned ports[DOCTOR_SIDES],
                        doctor_order_t order, doctor_side_t dialler, doctor_outcome_t *outcome)
{
    order.port = ports[DOCTOR_SERVER];
    order.dials = dialler == DOCTOR_SERVER;
    if (!doctor_say(talk,
                    json_pack("{so}", "trial", doctor_record_pack(doctor_order_fields, &order)))) {
        return false;
    }
    order.port = ports[DOCTOR_CLIENT];
    order.dials = dialler == DOCTOR_CLIENT;
    return doctor_run_trial(talk, &order, outcome);
}

static bool try_both_ways(doctor_talk_t *talk, const unsigned ports[DOCTOR_SIDES],
                          doctor_order_t order, doctor_outcome_t outcomes[DOCTOR_SIDES])
{
    return try_one_way(talk, ports, order, DOCTOR_CLIENT, &outcomes[DOCTOR_CLIENT]) &&
           try_one_way(talk, ports, order, DOCTOR_SERVER, &outcomes[DOCTOR_SERVER]);
}

/* A path that fails gets the further trials that tell its possible causes apart. */
static bool look_closer(doctor_talk_t *talk, const doctor_exam_t *exam, doctor_path_t *path)
{
    const doctor_port_t *client = doctor_end(exam, path, DOCTOR_CLIENT);
    const doctor_port_t *server = doctor_end(exam, path, DOCTOR_SERVER);
    doctor_outcome_t outcome;

    if (strcmp(client->lane, "tcp") == 0 && !path->plain[0].not_started) {
        path->carries_control = control_has_address(talk, false, client->address) &&
                                control_has_address(talk, true, server->address);
        return doctor_say(talk, json_pack("{s[ii]}", "packets", (int)path->ports[0],
                                          (int)path->ports[1])) &&
               doctor_send_packets(talk, path->ports, &path->packets);
    }
    if (doctor_port_is_rdma(client) &&
        (exam->hosts[0].gid_index[0] != '\0' || exam->hosts[1].gid_index[0] != '\0')) {
        if (!try_one_way(talk, path->ports, (doctor_order_t){.unmarked = true, .any_gid = true},
                         DOCTOR_CLIENT, &outcome)) {
            return false;
        }
        path->works_with_any_gid = doctor_works(&outcome);
    }
    return true;
}

static bool examine_path(doctor_talk_t *talk, const doctor_exam_t *exam, doctor_path_t *path)
{
    const doctor_port_t *client = doctor_end(exam, path, DOCTOR_CLIENT);
    bool has_class =
        exam->hosts[0].traffic_class[0] != '\0' || exam->hosts[1].traffic_class[0] != '\0';

    if (isatty(STDERR_FILENO)) {
        tool_note("trying %s/%s with %s", client->lane, client->device,
                  doctor_end(exam, path, DOCTOR_SERVER)->device);
    }
    if (!try_both_ways(talk, path->ports, (doctor_order_t){.unmarked = true}, path->plain)) {
        return false;
    }
    if (!doctor_path_connects(path)) {
        return look_closer(talk, exam, path);
    }
    path->was_marked = has_class && doctor_port_is_rdma(client);
    return !path->was_marked || try_both_ways(talk, path->ports, (doctor_order_t){0}, path->marked);
}

/* The two kinds of RC talk to each other. */
static bool is_pair(const doctor_host_t *hosts, const doctor_port_t *a, const doctor_port_t *b)
{
    if (!a->usable || !b->usable ||
        (strcmp(a->lane, b->lane) != 0 &&
         (strncmp(a->lane, "rc", 2) != 0 || strncmp(b->lane, "rc", 2) != 0))) {
        return false;
    }
    if (doctor_port_is_rdma(a)) {
        return strcmp(a->link, b->link) == 0;
    }
    /* Within one network namespace, every pair of interfaces comes down to loopback. */
    if (doctor_hosts_share_network(hosts)) {
        return strcmp(a->device, b->device) == 0;
    }
    return strcmp(a->lane, "shm") != 0 && !a->loopback && !b->loopback;
}

/* Counts the paths, and lists them too unless @a paths is NULL. */
static size_t list_paths(const doctor_host_t *hosts, doctor_path_t *paths)
{
    size_t count = 0;

    for (unsigned a = 0; a < hosts[DOCTOR_CLIENT].port_count; a++) {
        for (unsigned b = 0; b < hosts[DOCTOR_SERVER].port_count; b++) {
            if (!is_pair(hosts, &hosts[DOCTOR_CLIENT].ports[a], &hosts[DOCTOR_SERVER].ports[b])) {
                continue;
            }
            if (paths != NULL) {
                paths[count] = (doctor_path_t){.ports = {a, b}};
            }
            count++;
        }
    }
    return count;
}

bool doctor_examine(doctor_talk_t *talk, doctor_exam_t *exam)
{
    static const unsigned any_ports[DOCTOR_SIDES] = {DOCTOR_ANY_PORT, DOCTOR_ANY_PORT};

    *exam = (doctor_exam_t){.hosts = talk->hosts};
    if (!greet_server(talk, exam) ||
        !try_both_ways(talk, any_ports, (doctor_order_t){0}, exam->chosen)) {
        return false;
    }
    if (exam->chosen[0].foreign_address || exam->chosen[1].foreign_address) {
        return true; /* Every path would fail alike. */
    }

    exam->paths = malloc((list_paths(exam->hosts, NULL) + 1) * sizeof(*exam->paths));
    if (exam->paths == NULL) {
        return tool_fail("out of memory");
    }
    exam->path_count = list_paths(exam->hosts, exam->paths);
    for (size_t i = 0; i < exam->path_count; i++) {
        if (!examine_path(talk, exam, &exam->paths[i])) {
            return false;
        }
    }
    return true;
}

bool doctor_dismiss(doctor_talk_t *talk, int status)
{
    return doctor_say(talk, json_pack("{si}", "status", status));
}

static bool send_packets_as_ordered(doctor_talk_t *talk, const json_t *numbers)
{
    unsigned ports[DOCTOR_SIDES];
    doctor_packets_t packets;

    for (doctor_side_t side = 0; side < DOCTOR_SIDES; side++) {
        json_int_t port = json_integer_value(json_array_get(numbers, side));

        if (port < 0 || port >= talk->hosts[side].port_count) {
            return tool_fail("the client named a port that does not exist");
        }
        ports[side] = (unsigned)port;
    }
    return doctor_send_packets(talk, ports, &packets);
}

static bool obey(doctor_talk_t *talk, const json_t *message)
{
    const json_t *trial = json_object_get(message, "trial");
    const json_t *packets = json_object_get(message, "packets");
    doctor_outcome_t outcome;
    doctor_order_t order;

    if (trial != NULL) {
        doctor_record_unpack(doctor_order_fields, trial, &order);
        return doctor_run_trial(talk, &order, &outcome);
    }
    return packets != NULL ? send_packets_as_ordered(talk, packets)
                           : tool_fail("the client gave an unknown order");
}

static bool greet_client(doctor_talk_t *talk)
{
    json_t *reply = doctor_host_pack(&talk->hosts[DOCTOR_SERVER]);
    char text[NI_MAXHOST];

    json_object_set_new(reply, "client_address", tool_json_text(control_address(talk, true, text)));
    return doctor_say(talk, reply);
}

bool doctor_serve(doctor_talk_t *talk, json_t *opening, int *status)
{
    json_int_t patience = json_integer_value(json_object_get(opening, "patience"));
    bool ok = (patience >= 1 && patience <= DOCTOR_PATIENCE_MAX) ||
              tool_fail("the client's timeout is out of range");

    talk->patience = (unsigned)patience;
    doctor_host_unpack(json_object_get(opening, "host"), &talk->hosts[DOCTOR_CLIENT]);
    json_decref(opening);
    ok = ok && greet_client(talk);

    for (bool is_dismissed = false; ok && !is_dismissed;) {
        json_t *message = doctor_hear(talk, NULL);
        const json_t *verdict = json_object_get(message, "status");

        is_dismissed = verdict != NULL;
        *status = (int)json_integer_value(verdict);
        ok = message != NULL && (is_dismissed || obey(talk, message));
        json_decref(message);
    }
    return ok;
}
