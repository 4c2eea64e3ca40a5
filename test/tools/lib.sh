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
