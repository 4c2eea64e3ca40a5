// The index of ranges, against a plain list.
extern "C" {
#include <ucs/memory/ranges.h>
}

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace
{

using Nodes = std::set<const ucs_range_node_t *>;

Nodes found_by(decltype(ucs_ranges_next_covering) next, const ucs_ranges_t &set, ucs_range_t range)
{
    Nodes found;

    for (const ucs_range_node_t *node = nullptr; (node = next(&set, range, node)) != nullptr;) {
        EXPECT_TRUE(found.insert(node).second);
    }
    return found;
}

unsigned depth(const ucs_range_node_t *tree)
{
    return tree == nullptr ? 0 : 1 + std::max(depth(tree->left), depth(tree->right));
}

TEST(Ranges, FindWhatAListWouldFind)
{
    std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): failures must replay
    auto random_range = [&] {
        const uintptr_t start = random() % 200;
        return ucs_range_t{start, start + 1 + random() % (1U << random() % 7)};
    };
    std::vector<ucs_range_node_t> nodes(100);
    ucs_ranges_t set = {};
    Nodes members;

    for (int round = 0; round < 5000; round++) {
        ucs_range_node_t *changed = &nodes[random() % nodes.size()];
        const ucs_range_t range = random_range();
        Nodes covering;
        Nodes overlapping;

        if (members.erase(changed) != 0) {
            ucs_ranges_remove(&set, changed);
        } else {
            changed->range = random_range();
            ucs_ranges_insert(&set, changed);
            members.insert(changed);
        }
        for (const ucs_range_node_t *node : members) {
            if (node->range.start <= range.start && node->range.end >= range.end) {
                covering.insert(node);
            }
            if (node->range.start < range.end && node->range.end > range.start) {
                overlapping.insert(node);
            }
        }
        ASSERT_EQ(found_by(ucs_ranges_next_covering, set, range), covering);
        ASSERT_EQ(found_by(ucs_ranges_next_overlapping, set, range), overlapping);
    }
}

TEST(Ranges, StayShallowWhenAddedInOrder)
{
    constexpr unsigned BITS = 16;
    std::vector<ucs_range_node_t> nodes(1U << BITS);
    ucs_ranges_t set = {};

    for (uintptr_t i = 0; i < nodes.size(); i++) {
        nodes[i].range = {i, i + 1};
        ucs_ranges_insert(&set, &nodes[i]);
    }
    EXPECT_LE(depth(set.root), 5 * BITS);
}

} // namespace
