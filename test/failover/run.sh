#!/bin/bash
# The cases mostly wait for timers, each in namespaces of its own, so two run at a time.
set -u

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

pids=()
for shard in 0 1; do
    GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=$shard \
        "${LANEWAY_TEST_BUILDDIR:?run this test through make check}/test/failover/failover_test" \
        >"$logs/$shard" 2>&1 &
    pids+=($!)
done

status=0
for shard in 0 1; do
    wait "${pids[shard]}" || status=1
    cat "$logs/$shard"
done
exit "$status"
