// Puts that gather an IOV.
#include "harness/case.h"

namespace
{

constexpr size_t OFFSET = 3;

// Separate buffers that together hold one pattern.
struct Pieces {
    Pieces(const std::vector<size_t> &lengths, uint64_t seed)
    {
        for (const size_t length : lengths) {
            const Buffer &piece = buffers.emplace_back(length);
            fill_pattern(piece.bytes(), length, seed, size);
            iov.push_back({piece.bytes(), length});
            size += length;
        }
    }
    operator Data()
    {
        return {iov.data(), iov.size(), ucp_dt_make_iov()};
    }

    std::deque<Buffer> buffers;
    std::vector<ucp_dt_iov_t> iov;
    size_t size = 0;
};

} // namespace

CASE(put_gathers_an_iov, Options())
{
    const std::vector<size_t> layouts[] = {{},
                                           {0, 0},
                                           {8},
                                           {0, 3, 0, 5, 0},
                                           {8 * KIB - 1, 1},
                                           {8 * KIB, 1},
                                           {1, 0, 300 * KIB + 7, 100, 9 * KIB, 0},
                                           std::vector<size_t>(100, 101)};
    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, 320 * KIB);
        const Remote remote = rank.share(region);
        for (const std::vector<size_t> &layout : layouts) {
            Pieces pieces(layout, layout.size());
            note(std::to_string(pieces.size) + " bytes, " + name_of(backing));
            Op().put(remote, OFFSET, pieces).succeeds();
            for (const Buffer &piece : pieces.buffers) {
                piece.fill(BLANK);
            }
            Op().flush(rank.peer()).succeeds();
            rank.barrier();
            region.check_only(OFFSET, pieces.size, layout.size());
            fill_pattern(region.bytes, region.size, BLANK);
            rank.barrier();
        }
    }
}

CASE(put_iov_past_the_region_is_refused_whole, Options().on(BASELINE).logs())
{
    const Region region(rank, Backing::ALLOCATED, 100);
    const Remote remote = rank.share(region);
    Pieces pieces({50, 51}, 1);
    Op().put(remote, 0, pieces).is_refused(UCS_ERR_INVALID_ADDR);
    check_contains(rank.take_log(), "101 bytes");
    Op().flush(rank.peer()).succeeds();
    rank.barrier();
    region.check(BLANK);
}
