# shellcheck shell=bash
# Helpers for the shell tests. Source this file, pass each case to run_case, and end with finish.
#
#   prints_version() { laneway --version >out; expect_match out '^laneway '; }
#   run_case version prints_version
#   finish

set -u

: "${LANEWAY_TEST_SRCDIR:?run this test through make check}"
: "${LANEWAY_TEST_BUILDDIR:?run this test through make check}"
: "${LANEWAY_TEST_PREFIX:?run this test through make check}"

export PATH=$LANEWAY_TEST_PREFIX/bin:$PATH

# A folder that lasts for the whole script. Each case runs in a fresh folder inside it.
TEST_TMP=$(mktemp -d)
trap 'rm -rf "$TEST_TMP"' EXIT

readonly SKIP_STATUS=77
failed_cases=0

# run_case NAME COMMAND [ARGUMENT...]
# Runs COMMAND in a subshell under `set -e`, and prints "ok NAME", "not ok NAME" with its output,
# or "skip NAME: REASON". Background jobs that the case leaves behind are ended.
run_case() {
    local name=$1 folder status
    shift
    folder=$(mktemp -d "$TEST_TMP/case.XXXXXX")
    # Not the condition of an `if`, where the shell would ignore `set -e`.
    (
        set -eE
        trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
        trap end_jobs EXIT
        cd "$folder"
        "$@"
    ) >"$folder.log" 2>&1 </dev/null
    status=$?
    if [ "$status" -eq 0 ]; then
        echo "ok $name"
    elif [ "$status" -eq "$SKIP_STATUS" ]; then
        echo "skip $name: $(tail -n 1 "$folder.log")"
    else
        echo "not ok $name"
        sed 's/^/#   /' "$folder.log"
        failed_cases=$((failed_cases + 1))
    fi
}

# Ends the script, with a nonzero status if any case failed.
finish() {
    exit $((failed_cases > 0))
}

end_jobs() {
    local pid
    for pid in $(jobs -p); do
        kill "$pid" 2>/dev/null || true
    done
}

# fail TEXT and skip REASON end the current case.
fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*"
    exit "$SKIP_STATUS"
}

need_command() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

need_namespaces() {
    [ "${LANEWAY_TEST_ISOLATED:-}" = 1 ] || skip "network namespaces are not available"
}

# expect_match FILE REGEX and expect_no_match FILE REGEX take extended regular expressions.
expect_match() {
    grep -Eq -- "$2" "$1" || fail "no line of $1 matches '$2':"$'\n'"$(cat "$1")"
}

expect_no_match() {
    [ -f "$1" ] || fail "$1 does not exist"
    ! grep -Eq -- "$2" "$1" || fail "a line of $1 matches '$2':"$'\n'"$(cat "$1")"
}

expect_empty() {
    expect_no_match "$1" '^'
}

# expect_equal ACTUAL EXPECTED
expect_equal() {
    [ "$1" = "$2" ] || fail "got '$1', expected '$2'"
}

# wait_until COMMAND [ARGUMENT...]: retries until COMMAND succeeds, for up to 30 seconds.
wait_until() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        [ "$SECONDS" -lt "$deadline" ] || fail "timed out waiting for: $*"
        sleep 0.02
    done
}

# new_host VARIABLE: makes a network namespace with loopback up, which lasts until the case ends.
# VARIABLE receives the id of the process that holds it, as on_host and `ip link ... netns` take.
new_host() {
    need_namespaces
    unshare -n sleep 900 &
    printf -v "$1" %s "$!"
    wait_until has_own_network "$!"
    on_host "$!" ip link set lo up
}

has_own_network() {
    local theirs
    theirs=$(readlink "/proc/$1/ns/net") && [ "$theirs" != "$(readlink /proc/self/ns/net)" ]
}

# on_host HOST COMMAND [ARGUMENT...]
on_host() {
    nsenter --target "$1" --net "${@:2}"
}

# link_hosts HOST HOST DEVICE: joins two hosts by a veth pair, named DEVICE on both. The link is up
# and has no address, not even an IPv6 link-local one.
link_hosts() {
    local host
    ip link add name "$3" netns "$1" type veth peer name "$3" netns "$2"
    for host in "$1" "$2"; do
        on_host "$host" ip link set dev "$3" addrgenmode none 2>/dev/null || true
        on_host "$host" ip link set dev "$3" up
    done
    for host in "$1" "$2"; do
        wait_until link_is_up "$host" "$3"
    done
}

link_is_up() {
    [[ $(on_host "$1" ip -brief link show dev "$2") == *" UP "* ]]
}

# add_address HOST DEVICE ADDRESS/PREFIX
add_address() {
    local options=()
    if [[ $3 == *:* ]]; then
        options=(nodad)
    fi
    on_host "$1" ip address add "$3" dev "$2" "${options[@]}"
}

# The words that run a foreign program on the library under test; LANEWAY_RUN may take options. A
# sanitized library needs its runtime preloaded ahead of it, and foreign leaks are not ours.
LANEWAY_RUN=("$LANEWAY_TEST_PREFIX/bin/laneway" run)
if [ "${LANEWAY_TEST_SANITIZED:-}" = 1 ]; then
    LANEWAY_RUN=(env "ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0"
        "LD_PRELOAD=$(ldd "${LANEWAY_RUN[0]}" | awk '/lib[at]san/ { print $3 }')"
        "${LANEWAY_RUN[@]}")
fi
# shellcheck disable=SC2034 # For the scripts that source this file.
UNDER_LANEWAY=("${LANEWAY_RUN[@]}" --)
