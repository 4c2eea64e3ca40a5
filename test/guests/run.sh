#!/bin/bash
# Usage: run.sh [GTEST_FILTER]
#
# From a build folder: boots the two guests once, and runs in them everything that needs RDMA, or
# the cases that the filter names. suites.sh has the details.
set -u
here=$(dirname "$(realpath "$0")")

if [ $# -gt 0 ]; then
    export GTEST_FILTER=$1
fi
if [ ! -x test/conformance/conformance_test ]; then
    echo "$0: run this in a build folder, after \"make guest-programs\"" >&2
    exit 2
fi
if [ ! -e test/interposer/libinterposer.la ]; then
    echo "skip guests: this build has no verbs"
    exit 0
fi

errors=$(mktemp)
trap 'rm -f "$errors"' EXIT
"$here/pair.sh" "$here/suites.sh" 2>"$errors"
status=$?
if [ "$status" -eq 77 ]; then
    # Both the attempt to fetch the kernel and pair.sh end with their reason.
    echo "skip guests: $(tail -n 1 "$errors")$(sed -n '$s/^/: /p' guest-image.log 2>/dev/null)"
    exit 0
fi
cat "$errors" >&2
exit "$status"
