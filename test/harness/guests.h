// The site of two guests, as test/guests/pair.sh boots them. The same program runs in both, with
// the same cases: guest 1 starts rank 0, and guest 2 starts rank 1. The two parents, called
// partners here, keep a connection over eth0 to stay in step and to tell each other what happened.
#ifndef TEST_HARNESS_GUESTS_H
#define TEST_HARNESS_GUESTS_H

#include "check.h"
#include "lanes.h"

extern const Site two_guests;

// 1 or 2; 0 outside the guests.
int guest_number();

// In the parent. Losing the partner ends the program.
void tell_partner(const std::string &text);
std::string hear_partner();
// Whether hear_partner() has something to read, within this time.
bool partner_speaks(Clock::duration patience);

// In a rank that is still root: runs shell commands that change this guest's firewall, or the
// queueing, MTU or addresses of eth1. The harness undoes that after the case.
void change_network(const std::string &commands, Where where = Where());

// Runs shell commands, which must succeed, and returns what they wrote to stdout.
std::string run(const std::string &commands, Where where = Where());

#endif
