/* The command line of laneway doctor. */
#ifndef DOCTOR_OPTIONS_H
#define DOCTOR_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct doctor_options {
    const char *host; /* The server, for a client */
    const char *bind_address;
    uint16_t port;
    unsigned patience; /* Seconds */
    bool server;
    bool local;
    bool json;
    bool help;
} doctor_options_t;

bool doctor_options_parse(int argc, char **argv, doctor_options_t *options);
void doctor_options_print_help(void);

#endif
