// What the scenarios share: devices, the wire between the guests, and the library's log.
//
// A scenario starts CLOSED, so that each rank can first set itself up with set_setting(),
// imitate() and change_network().
#ifndef TEST_RDMA_SCENARIO_H
#define TEST_RDMA_SCENARIO_H

#include "harness/case.h"
#include "harness/guests.h"
#include "interposer/interposer.h"

constexpr ucp_tag_t TAG = 1;

// On the rows with these traits; by default, on the one where the library chooses freely.
Options scenario(unsigned traits = OPEN_CHOICE);

// Before this rank's first UCP call: a profile and modifiers of the interposer. Either may be "".
void imitate(const char *profile, const char *modifiers = "");
void inject(const std::string &faults);
interposer_report_t observe();
// The bytes that this rank's RDMA reads and writes have moved.
uint64_t rdma_bytes();

// Opens both nodes. Rank 0 alone dials, and rank 1 receives its message. Returns how long that
// took.
Clock::duration dial(Rank &rank);
// Then: each rank names its lane so, and traffic crosses it in both directions.
void check_lanes(Rank &rank, const char *of_rank_0, const char *of_rank_1, Where where = Where());
void dial_and_check(Rank &rank, const char *lane, Where where = Where());

// Rank 0's node gains one more peer, a new node of rank 1 in `nodes`, and sends it a message.
// Returns the lane, which both ranks must name alike.
std::string add_peer(Rank &rank, std::deque<Node> &nodes);

// These take an nftables match, and apply it to the RDMA packets that arrive in this guest.
void drop_arriving(const std::string &match = "");
void count_arriving(const std::string &match);
uint64_t arrived_bytes();
// The same for those that leave, which the device reports as errors.
void refuse_leaving(const std::string &match = "");

// No process outside this guest can send the signal, so a timer ends the stop.
void stop_for(std::chrono::seconds duration);

// `level` is "warning" or "error". The log is that one line, and has all the parts.
void check_one_line(const std::string &log, const std::string &level,
                    const std::vector<std::string> &parts, Where where = Where());
void check_silent(Rank &rank, Where where = Where());
// The dialler has written one warning, and the other rank nothing.
void check_dialler_warned(Rank &rank, const std::vector<std::string> &parts, Where where = Where());

// A limit that the library promises, in milliseconds. Only the sanitizers' cost stretches it.
uint64_t promised(Clock::duration limit);

#endif
