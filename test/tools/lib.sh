# shellcheck shell=bash
# What the tests of the laneway command share.

# shellcheck source=test/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/lib.sh"

export UCX_NET_DEVICES=lo

# expect_json FILE FILTER: FILE holds one JSON document, and the jq FILTER is true of it.
expect_json() {
    jq -es "length == 1 and (.[0] | $2)" "$1" >/dev/null ||
        fail "$1 does not satisfy: $2"$'\n'"$(cat "$1")"
}

# expect_failure STATUS REGEX COMMAND [ARGUMENT...]
# COMMAND exits with STATUS, and says something that matches REGEX on stderr. Leaves out and err.
expect_failure() {
    local status=0
    "${@:3}" >out 2>err || status=$?
    expect_match err "$2"
    expect_equal "$status" "$1"
}

# diagnose STATUS COMMAND [ARGUMENT...]: runs a doctor for its JSON, and leaves that in out.
diagnose() {
    local status=0
    "${@:2}" --json >out 2>err || status=$?
    [ "$status" -eq "$1" ] || fail "the status is $status, not $1:"$'\n'"$(cat err out)"
    expect_no_match err '^interposer:'
    expect_json out ".status == {\"0\": \"healthy\", \"3\": \"degraded\", \"4\": \"unreachable\"}[\"$1\"]"
}

# expect_problems CAUSE REGEX: the doctor's only problem, and a match for what it says of that.
expect_problems() {
    expect_json out "[.findings[] | select(.severity == \"problem\") | .cause] | unique == [\"$1\"]"
    expect_finding problem "$@"
}

# expect_finding SEVERITY CAUSE REGEX
expect_finding() {
    jq -r ".findings[] | select(.severity == \"$1\" and .cause == \"$2\") |
        [.summary, .evidence, .remedy] | join(\" \")" out >said
    expect_match said "$3"
}
