// Every way of moving a payload, between every mix of host and GPU memory.
#include "cases.h"

namespace
{

constexpr size_t PIECE = 256 * KIB;
// More pieces than can be under way at once.
constexpr size_t MANY_PIECES = 5 * MIB + 13;

// A short rendezvous may be pulled or not. From the host, the lane decides which tags are eager.
bool is_path_settled(Way way, size_t size, bool is_from_gpu)
{
    if (way == Way::TAG || way == Way::TAG_UNEXPECTED) {
        return size <= ALWAYS_STAGED || size == MANY_PIECES || is_from_gpu;
    }
    return way != Way::ACTIVE_MESSAGE || size > ALWAYS_STAGED;
}

void check_mix(Rank &rank, bool is_from_gpu, bool is_to_gpu)
{
    const Memory &from = is_from_gpu ? *rank.lane.memory : pageable_memory;
    const Memory &to = is_to_gpu ? *rank.lane.memory : pageable_memory;
    for (const size_t size : {size_t{1}, size_t{4099}, ALWAYS_STAGED, ALWAYS_STAGED + 1, PIECE - 1,
                              PIECE, PIECE + 1, MANY_PIECES}) {
        const Buffers ends(rank, size, from, to);
        const auto say = [&](Way way) {
            note(std::to_string(size) + " bytes by " + name_of(way) + ", from " +
                 (is_from_gpu ? "GPU" : "host") + " to " + (is_to_gpu ? "GPU" : "host"));
        };
        for (const Way way : COUNTED_WAYS) {
            say(way);
            if (!is_path_settled(way, size, is_from_gpu)) {
                transfer(rank, way, ends);
            } else {
                transfer_by(rank, way, ends,
                            size > ALWAYS_STAGED ? path_of_row(rank, is_from_gpu, is_to_gpu) : "");
            }
        }
        say(Way::STREAM);
        transfer_by(rank, Way::STREAM, ends, "");
        // The library pulls a long one into its own memory.
        say(Way::EAGER_MESSAGE);
        size > PIECE ? transfer(rank, Way::EAGER_MESSAGE, ends)
                     : transfer_by(rank, Way::EAGER_MESSAGE, ends, "");
    }
}

} // namespace

// One case, because on a real GPU each one pays for starting CUDA.
CASE(every_way_between_every_mix, on_gpu())
{
    check_mix(rank, true, true);
    check_mix(rank, true, false);
    check_mix(rank, false, true);
    for (const auto &[name, path] : gpu_paths(rank.peer())) {
        check(path.reason.empty() || path.reason.find("ALREADY_MAPPED") != std::string::npos,
              ("nothing lasting refused " + name).c_str());
    }
}

CASE(between_different_allocators, on_gpu(PLAIN_MEMORY))
{
    const Memory *const memories[] = {&plain_memory, &pool_memory, &vmm_memory, &managed_memory,
                                      &pinned_memory};
    for (const Memory *from : memories) {
        for (const Memory *to : memories) {
            const Buffers ends(rank, 2 * PIECE + 5, *from, *to);
            for (const Way way : {Way::TAG, Way::PUT, Way::GET}) {
                transfer(rank, way, ends);
            }
        }
    }
}

CASE(truncated_receive_writes_nothing_past_its_buffer, on_gpu(DEVICE_MEMORY))
{
    for (const size_t size : {size_t{100}, PIECE + 100}) {
        const Buffer sent(size, TAG);
        const Buffer received(size - 1);
        Op send;
        send.send(rank.peer(), sent, TAG);
        Op().recv(rank, received, TAG).fails(UCS_ERR_MESSAGE_TRUNCATED);
        send.succeeds();
        received.check_guards();
    }
    rank.check_traffic();
}

CASE(report_names_the_path, on_gpu(PLAIN_MEMORY | PAIR).set("REPORT", "on").logs())
{
    transfer(rank, Way::TAG, Buffers(rank, LARGE, plain_memory, plain_memory));
    rank.finish();
    if (rank.is(1)) {
        check_contains(rank.take_log(), "GPU path " + path_of_row(rank) + " carried " +
                                            std::to_string(LARGE) + " bytes");
    }
}
