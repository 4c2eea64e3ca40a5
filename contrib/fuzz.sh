#!/bin/bash
# Usage: contrib/fuzz.sh [SECONDS [TARGET...]]
#
# Builds the libFuzzer targets under build/, runs each, and ends with the line "N passed, N failed".
# Without SECONDS, each has a fixed seed and a fixed number of inputs. With SECONDS, each runs for
# that long, and goes on from the inputs that earlier such runs have found.
#
#   contrib/fuzz.sh 600 frame handshake
set -uo pipefail
cd "$(dirname "$0")/.." || exit

readonly FUZZER=test/fuzz/fuzzer
readonly ISOLATED=$PWD/test/run-isolated.sh

# The targets that make real workers take far longer for an input than a parser alone.
short_run_length() {
    case $1 in
    frame | handshake) echo 3000 ;;
    key) echo 1500 ;;
    *) echo 10000 ;;
    esac
}

give_up() {
    echo "FAILED: $1"
    echo "0 passed, 1 failed"
    exit 1
}

# fuzz TARGET: prints "ok TARGET", or "not ok TARGET" with the end of its log.
fuzz() {
    local target=$1 inputs=inputs/$1 limits

    if [ -n "$seconds" ]; then
        limits=("-max_total_time=$seconds")
    else
        inputs=short/$target
        limits=(-seed=1 -reload=0 "-runs=$(short_run_length "$target")")
        rm -rf "$inputs"
    fi
    mkdir -p "$inputs"
    if {
        "$FUZZER" "--target=$target" "--seeds=$inputs" &&
            LANEWAY_TEST_TIMEOUT=$((${seconds:-0} + 600)) "$ISOLATED" "$FUZZER" "--target=$target" \
                "${limits[@]}" -len_control=10 -timeout=60 -close_fd_mask=2 \
                "-artifact_prefix=$target-" "$inputs"
    } >"$target.log" 2>&1; then
        echo "ok $target: $(grep -a DONE "$target.log" | tr -s '\t ' ' ')"
    else
        echo "not ok $target"
        tail -n 60 "$target.log" | sed 's/^/#   /'
        echo "# To see it again, with the library's log: cd $PWD; $FUZZER --target=$target FILE"
    fi
}

seconds=${1:-}
if [[ ! $seconds =~ ^([1-9][0-9]*)?$ ]]; then
    sed -n '2,/^set /s/^# \?//p' contrib/fuzz.sh
    [ "$seconds" = -h ] || [ "$seconds" = --help ]
    exit
fi
targets=("${@:2}")

contrib/packages.sh fuzz || give_up "installing packages"
folder=$(CC=clang CFLAGS='-O1 -gline-tables-only' \
    contrib/configure.sh fuzz --enable-sanitizers=fuzzer) || give_up "configure"
cd "$folder" || give_up "entering $folder"
make --no-print-directory -s -j"$(nproc)" "$FUZZER" || give_up "the build"
if [ "${#targets[@]}" -eq 0 ]; then
    mapfile -t targets < <("$FUZZER")
fi

for target in "${targets[@]}"; do
    while [ "$(jobs -pr | wc -l)" -ge "$(nproc)" ]; do
        wait -n
    done
    fuzz "$target" >"$target.result" &
done
wait

passed=0
for target in "${targets[@]}"; do
    cat "$target.result"
    if grep -q '^ok ' "$target.result"; then
        passed=$((passed + 1))
    fi
done
echo "$passed passed, $((${#targets[@]} - passed)) failed"
exit $((passed == 0 || passed < ${#targets[@]}))
