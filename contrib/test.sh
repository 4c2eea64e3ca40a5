#!/bin/bash
# Usage: contrib/test.sh [--threads] [CONFIGURE_OPTION...]
#
# Installs missing packages, builds under build/, runs every test, and ends with the line
# "N passed, N failed". With LANEWAY_TEST_STRICT=1, a skipped case counts as failed.
# With --threads, builds and runs only the thread and wakeup cases, under TSan.
#
#   contrib/test.sh --enable-sanitizers
set -uo pipefail
cd "$(dirname "$0")/.." || exit

passed=0
failed=0
skipped=0

# What starts a case's line in a shell test's log, or else in a Google Test program's.
readonly PASSED='^ok |^\[       OK \] '
readonly FAILED='^not ok |^\[  FAILED  \] .* ms\)$'
readonly SKIPPED='^skip |^\[  SKIPPED \] .* ms\)$'

finish() {
    if [ "$skipped" -gt 0 ] && [ "${LANEWAY_TEST_STRICT:-}" = 1 ]; then
        echo "$skipped skipped, which counts as failed"
        failed=$((failed + skipped))
    elif [ "$skipped" -gt 0 ]; then
        echo "$skipped skipped"
    fi
    echo "$passed passed, $failed failed"
    exit $((failed > 0))
}

count_failure() {
    echo "FAILED: $1"
    failed=$((failed + 1))
}

give_up() {
    count_failure "$1"
    finish
}

count_cases() {
    local log=$1 passes failures skips

    if [ ! -f "$log" ]; then
        count_failure "${log%.log} did not run"
        return
    fi
    passes=$(grep -aEc "$PASSED" "$log")
    failures=$(grep -aEc "$FAILED" "$log")
    skips=$(grep -aEc "$SKIPPED" "$log")
    grep -aEH "$FAILED|$SKIPPED" "$log"
    passed=$((passed + passes))
    failed=$((failed + failures))
    skipped=$((skipped + skips))

    if [ $((passes + failures + skips)) -eq 0 ]; then
        count_failure "$log reports no case"
    elif [ "$failures" -eq 0 ] && ! grep -qx ':test-result: PASS' "${log%.log}.trs"; then
        count_failure "$log ends in a crash or an error"
    fi
}

if [ "${1:-}" = -h ] || [ "${1:-}" = --help ]; then
    sed -n '2,/^set /s/^# \?//p' contrib/test.sh
    exit 0
fi

# The name of the build folder, and the make targets that build, list the logs and run.
name="test"
targets=(all list-test-logs check)
if [ "${1:-}" = --threads ]; then
    name=threads
    targets=(test/conformance/threads_test list-thread-logs check-threads)
    set -- --enable-sanitizers=thread --without-verbs "${@:2}"
    export CFLAGS=${CFLAGS:--g -O1} CXXFLAGS=${CXXFLAGS:--g -O1}
fi

contrib/packages.sh test || give_up "installing packages"
folder=$(contrib/configure.sh "$name" "$@") || give_up "configure"
cd "$folder" || give_up "entering $folder"

make=(make --no-print-directory -s -j"$(nproc)")
"${make[@]}" "${targets[0]}" || give_up "the build"
mapfile -t logs < <("${make[@]}" "${targets[1]}")
rm -f "${logs[@]}"

# VERBOSE prints the log of each test that fails.
"${make[@]}" "${targets[2]}" VERBOSE=1
status=$?

echo "The logs are in $folder"
for log in "${logs[@]}"; do
    count_cases "$log"
done
if [ "$failed" -eq 0 ] && { [ "$status" -ne 0 ] || [ "$passed" -eq 0 ]; }; then
    count_failure "make check"
fi
finish
