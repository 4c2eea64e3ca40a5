// What the cases for rails share, between namespaces and in the guests. Both ranks call these,
// except where it says otherwise. Payloads flow from rank 0 to rank 1, so rank 1 owns the rails.
#ifndef TEST_HARNESS_STRIPING_H
#define TEST_HARNESS_STRIPING_H

#include "events.h"
#include "lane_report.h"
#include "op.h"
#include "rank.h"

#include <functional>

enum class Carrier {
    TAGGED,
    ACTIVE_MESSAGE,
    PUT,
    GET
};

constexpr Carrier ALL_CARRIERS[] = {Carrier::TAGGED, Carrier::ACTIVE_MESSAGE, Carrier::PUT,
                                    Carrier::GET};

// Moves one checked payload. Rank 1 calls `meanwhile` once, when the first bytes are in.
void carry(Rank &rank, Carrier carrier, size_t size,
           const std::function<void()> &meanwhile = nullptr);

// Carries payloads until `holds` is true at rank 1.
void carry_until(Rank &rank, const std::function<bool()> &holds, Carrier carrier = Carrier::TAGGED);

// For one rank: the rails that are up by its events, and what its paths on one device have
// received.
size_t rails_up(const Events &events);
uint64_t received_by(const Endpoint &endpoint, const std::string &device);

// For one rank: waits until a payload has begun to land in memory that was BLANK.
void await_first_bytes(const Node &node, const char *bytes, size_t size);

// Each of these ends a transfer early, while most of its pieces are still to come.
void force_close_under(Rank &rank, Carrier carrier, size_t size);
void unmap_under(Rank &rank, Carrier carrier, size_t size);

// Large puts and gets, with small ones on the same bytes on either side of a fence.
void check_fences(Rank &rank, size_t size);

#endif
