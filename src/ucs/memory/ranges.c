/* A treap: a search tree by start, kept shallow by also being a heap of pseudo-random ranks. */
#include "ranges.h"

#include <ucs/sys/compiler.h>

#include <stdbool.h>

static uint64_t rank(const ucs_range_node_t *node)
{
    uint64_t bits = (uintptr_t)node;

    for (int round = 0; round < 2; round++) {
        bits *= UINT64_C(0x9e3779b97f4a7c15);
        bits ^= bits >> 32;
    }
    return bits;
}

static bool precedes(const ucs_range_node_t *a, const ucs_range_node_t *b)
{
    if (a->range.start != b->range.start) {
        return a->range.start < b->range.start;
    }
    return (uintptr_t)a < (uintptr_t)b;
}

static uintptr_t subtree_end(const ucs_range_node_t *tree)
{
    return tree != NULL ? tree->subtree_end : 0;
}

static ucs_range_node_t *refresh(ucs_range_node_t *tree)
{
    tree->subtree_end =
        ucs_max(tree->range.end, ucs_max(subtree_end(tree->left), subtree_end(tree->right)));
    return tree;
}

/* Divides @a tree into what precedes @a pivot and what follows it. The pivot itself drops out. */
static void split(ucs_range_node_t *tree, const ucs_range_node_t *pivot, ucs_range_node_t **before,
                  ucs_range_node_t **after)
{
    if (tree == NULL) {
        *before = NULL;
        *after = NULL;
    } else if (tree == pivot) {
        *before = tree->left;
        *after = tree->right;
    } else if (precedes(tree, pivot)) {
        split(tree->right, pivot, &tree->right, after);
        *before = refresh(tree);
    } else {
        split(tree->left, pivot, before, &tree->left);
        *after = refresh(tree);
    }
}

static ucs_range_node_t *join(ucs_range_node_t *before, ucs_range_node_t *after)
{
    if (before == NULL || after == NULL) {
        return before != NULL ? before : after;
    }
    if (rank(before) > rank(after)) {
        before->right = join(before->right, after);
        return refresh(before);
    }
    after->left = join(before, after->left);
    return refresh(after);
}

void ucs_ranges_insert(ucs_ranges_t *set, ucs_range_node_t *node)
{
    ucs_range_node_t *before;
    ucs_range_node_t *after;

    split(set->root, node, &before, &after);
    node->left = NULL;
    node->right = NULL;
    set->root = join(join(before, refresh(node)), after);
}

void ucs_ranges_remove(ucs_ranges_t *set, ucs_range_node_t *node)
{
    ucs_range_node_t *before;
    ucs_range_node_t *after;

    split(set->root, node, &before, &after);
    set->root = join(before, after);
}

static ucs_range_node_t *search(ucs_range_node_t *tree, uintptr_t start_max, uintptr_t end_min,
                                const ucs_range_node_t *previous)
{
    for (; tree != NULL && tree->subtree_end >= end_min; tree = tree->right) {
        ucs_range_node_t *earlier;

        if (previous != NULL && !precedes(previous, tree)) {
            continue;
        }
        earlier = search(tree->left, start_max, end_min, previous);
        if (earlier != NULL || tree->range.start > start_max) {
            return earlier;
        }
        if (tree->range.end >= end_min) {
            return tree;
        }
    }
    return NULL;
}

ucs_range_node_t *ucs_ranges_next_covering(const ucs_ranges_t *set, ucs_range_t range,
                                           const ucs_range_node_t *previous)
{
    return search(set->root, range.start, range.end, previous);
}

ucs_range_node_t *ucs_ranges_next_overlapping(const ucs_ranges_t *set, ucs_range_t range,
                                              const ucs_range_node_t *previous)
{
    return search(set->root, range.end - 1, range.start + 1, previous);
}
