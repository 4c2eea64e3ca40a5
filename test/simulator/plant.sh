#!/bin/bash
# Usage: test/simulator/plant.sh [NAME...]
#
# Plants bugs in a scratch copy of the library, one at a time, and reports whether the simulator's
# quick share catches each. Fails if one goes unnoticed, or no longer fits the code.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
readonly SIMULATOR=test/simulator/simulator_test
readonly WANTED=" $* "
caught=0
missed=0

build() {
    make -s -C "$scratch" "$SIMULATOR" >"$scratch/build.log" 2>&1 || {
        cat "$scratch/build.log" >&2
        exit 2
    }
}

# plant NAME FILE OLD NEW: OLD must occur in src/ucp/FILE exactly once.
plant() {
    local name=$1 file=$scratch/src/ucp/$2 old=$3 new=$4 sound first

    if [[ $WANTED != "  " && $WANTED != *" $name "* ]]; then
        return
    fi
    sound=$(<"$file")
    if [[ $sound != *"$old"* || ${sound#*"$old"} == *"$old"* ]]; then
        echo "not ok $name: it no longer fits $2"
        missed=$((missed + 1))
        return
    fi
    printf '%s\n' "${sound/"$old"/"$new"}" >"$file"
    build
    # The simulator ends at its next line, once grep has gone.
    first=$("$scratch/$SIMULATOR" 2>&1 | grep -m 1 '^LANEWAY_TEST_SEED=')
    if [ -n "$first" ]; then
        echo "ok $name: ${first:0:160}"
        caught=$((caught + 1))
    else
        echo "not ok $name: no schedule failed"
        missed=$((missed + 1))
    fi
    printf '%s\n' "$sound" >"$file"
}

git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$scratch" || exit
(cd "$scratch" && ./autogen.sh && ./configure --without-verbs) >"$scratch/build.log" 2>&1 || {
    cat "$scratch/build.log" >&2
    exit 2
}
build
if ! "$scratch/$SIMULATOR" >"$scratch/sound.log"; then
    cat "$scratch/sound.log"
    echo "not ok the library fails without any planted bug"
    exit 1
fi

# Replay.
plant replay_from_the_last_ack wireup/move.c \
    '.own_resume = accept.received,' '.own_resume = peer->channel.acked,'
plant replay_nothing channel/channel.c \
    'ucp_channel_rewind(channel, own_resume);' ''
plant keep_duplicates channel/channel.c \
    'channel->duplicates = channel->received - peer_resume;' ''
plant land_duplicates channel/incoming.c \
    ' || channel->duplicates != 0' ''
plant forget_partial_frame channel/channel.c \
    'channel->lane = lane;' 'channel->lane = lane; channel->in_frame = false;'
plant release_before_ack channel/outgoing.c \
    'if (!channel->retains) {' 'if (true) {'
plant flush_before_ack core/flush.c \
    'peer->channel.acked >= flush->flush.applied_position' 'true'
plant skip_drain wireup/move.c \
    'peer->conn->ops->drain(peer->conn);' ''

# Epochs.
plant follower_accepts_old_epoch wireup/order.h \
    'return epoch > order->epoch ? epoch : 0;' 'return epoch;'
plant leader_accepts_old_epoch wireup/order.h \
    'epoch >= order->lane_epoch || !standing.has_shared_lane' 'true'
plant leader_ignores_own_select wireup/order.h \
    'if (standing.has_selected) {' 'if (false) {'
plant leader_reuses_epoch wireup/order.h \
    '++order->epoch' 'order->epoch + (order->epoch == 0)'
plant grant_from_old_epoch rma/bulk.c \
    'grant->epoch == peer->wireup.order.lane_epoch' 'true'

# Devices and rails.
plant key_from_old_lane rma/bulk.c \
    'grant->lane_serial != peer->lane_serial' 'grant->lane_serial == 0'
plant cut_read_counts_as_done proto/direct.c \
    'ucp_rendezvous_transferred(request, true);' 'ucp_rendezvous_transferred(request, false);'
plant taken_back_behind_fence proto/direct.c \
    'TAILQ_INSERT_HEAD(&ep->rma,' 'TAILQ_INSERT_TAIL(&ep->rma,'
plant fence_ignores_transfers core/ep.h \
    'ep->direct_fence >= fence' 'true'

echo "$caught caught, $missed missed"
exit $((missed > 0))
