// Atomics at 32 and 64 bits, on allocated and on registered memory.
#include "harness/case.h"

#include <set>

namespace
{

// The word under test lies between others that must not change.
constexpr size_t OFFSET = 16;
constexpr size_t REGION_SIZE = 40;

template <typename Word> Word result_of(ucp_atomic_op_t opcode, Word old, Word operand, Word swap)
{
    switch (opcode) {
    case UCP_ATOMIC_OP_ADD:
        return old + operand;
    case UCP_ATOMIC_OP_AND:
        return old & operand;
    case UCP_ATOMIC_OP_OR:
        return old | operand;
    case UCP_ATOMIC_OP_XOR:
        return old ^ operand;
    case UCP_ATOMIC_OP_CSWAP:
        return old == operand ? swap : old;
    default:
        return operand;
    }
}

template <typename Word>
void check_atomic(Rank &rank, Backing backing, ucp_atomic_op_t opcode, bool fetches, Word operand)
{
    note("opcode " + std::to_string(opcode) + ", " + std::to_string(8 * sizeof(Word)) + " bits, " +
         name_of(backing) + (fetches ? ", fetching" : ""));
    const auto old = static_cast<Word>(0xf0e1d2c3f4a59687);
    const auto swap = static_cast<Word>(0x1122334455667788);
    const Word result = result_of(opcode, old, operand, swap);
    const Region region(rank, backing, REGION_SIZE);
    region.store(OFFSET, old);
    const Remote remote = rank.share(region);

    Word replies[] = {0, swap, 0};
    Op op;
    op.atomic(remote, OFFSET, opcode, Data::of(operand), fetches ? &replies[1] : nullptr);
    if (!fetches) {
        // OpenSHMEM neither waits for these nor keeps the operand.
        CHECK(!op.has_request());
        operand = 0;
    }
    op.succeeds();
    CHECK_EQ(replies[1], fetches ? old : swap);
    CHECK(replies[0] == 0 && replies[2] == 0);
    Op().flush(rank.peer()).succeeds();
    rank.barrier();

    CHECK_EQ(region.load<Word>(OFFSET), result);
    fill_pattern(region.bytes + OFFSET, sizeof(Word), BLANK);
    region.check(BLANK);
}

template <typename Word> void check_every_atomic(Rank &rank)
{
    // Adding this carries out of both widths.
    const auto operand = static_cast<Word>(0x8badf00d9abcdef1);
    for (const Backing backing : BOTH_BACKINGS) {
        for (const ucp_atomic_op_t opcode :
             {UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_AND, UCP_ATOMIC_OP_OR, UCP_ATOMIC_OP_XOR}) {
            check_atomic(rank, backing, opcode, false, operand);
            check_atomic(rank, backing, opcode, true, operand);
        }
        check_atomic(rank, backing, UCP_ATOMIC_OP_SWAP, true, operand);
        check_atomic(rank, backing, UCP_ATOMIC_OP_CSWAP, true, operand);
        check_atomic(rank, backing, UCP_ATOMIC_OP_CSWAP, true,
                     static_cast<Word>(0xf0e1d2c3f4a59687));
    }
}

} // namespace

CASE(atomic_32_bits, Options())
{
    check_every_atomic<uint32_t>(rank);
}

CASE(atomic_64_bits, Options())
{
    check_every_atomic<uint64_t>(rank);
}

CASE(atomic_posts_need_no_progress_and_apply_once, Options())
{
    const uint64_t count = rank.repeats(50000);
    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, 8);
        region.store<uint64_t>(0, 0);
        const Remote remote = rank.share(region);
        for (uint64_t i = 1; i <= count; ++i) {
            uint64_t operand = i;
            Op op;
            CHECK(!op.atomic(remote, 0, UCP_ATOMIC_OP_ADD, Data::of(operand)).has_request());
            op.succeeds();
        }
        Op().flush(rank).succeeds();
        rank.barrier();
        CHECK_EQ(region.load<uint64_t>(0), count * (count + 1) / 2);
    }
}

// Rank 1 counts with its own processor while rank 0 counts from afar.
CASE(atomic_against_the_target_processor, Options().on(PAIR | HOST_MEMORY))
{
    constexpr size_t COUNT = 5000;
    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, 8);
        region.store<uint64_t>(0, 0);
        const Remote remote = rank.share(region);
        if (rank.is(0)) {
            uint64_t one = 1;
            std::vector<uint64_t> tickets(COUNT);
            std::deque<Op> ops;
            for (uint64_t &ticket : tickets) {
                ops.emplace_back().atomic(remote, 0, UCP_ATOMIC_OP_ADD, Data::of(one), &ticket);
            }
            all_succeed(ops);
            CHECK_EQ(std::set<uint64_t>(tickets.begin(), tickets.end()).size(), COUNT);
            rank.signal();
        } else {
            uint64_t own = 0;
            for (Patience patience; !rank.take_signal(); patience.pause(true)) {
                for (int i = 0; i < 1000; ++i, ++own) {
                    __atomic_fetch_add(reinterpret_cast<uint64_t *>(region.bytes), 1,
                                       __ATOMIC_RELAXED);
                }
                rank.progress();
            }
            CHECK_EQ(region.load<uint64_t>(0), own + COUNT);
        }
        rank.barrier();
    }
}
