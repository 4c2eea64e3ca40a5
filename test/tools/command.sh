#!/bin/bash
# The laneway command itself, laneway info and laneway run.

# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

library=$(realpath "$LANEWAY_TEST_PREFIX/lib/laneway/libucp.so.0")

# A sanitized library is preloaded here into programs that never call it.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}verify_asan_link_order=0
without_leak_check=(env "ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0")

version() {
    laneway --version >out
    expect_match out '^laneway [0-9]+\.[0-9]+\.[0-9]+ \(UCP API 1\.22'
}

help_texts() {
    local command
    laneway --help >top
    for command in doctor info perftest run; do
        expect_match top "^  $command "
        laneway "$command" --help >out
        expect_match out "^Usage: laneway $command"
    done
}

bad_usage() {
    expect_failure 2 '^Usage: laneway' laneway
    expect_failure 2 "unknown command 'frobnicate'" laneway frobnicate
    expect_failure 2 "unknown argument '--xml'" laneway info --xml
    expect_failure 2 'no command to run' laneway run
    expect_failure 2 'no command to run' laneway run --
    expect_failure 2 "unknown option '--fast'" laneway run --fast true
}

full_disk() {
    expect_failure 1 'cannot write the output' sh -c 'laneway info >/dev/full'
}

info_text() {
    LANEWAY_LINGER=2s laneway info >out 2>err
    expect_empty err
    expect_match out '^  shm/memory'
    expect_match out '^  tcp/lo .*127\.0\.0\.1'
    expect_match out '^ +usable: .'
    expect_match out '^  LINGER=2s \(LANEWAY_LINGER\)$'
}

info_devices() {
    laneway info --json >out
    expect_json out ".version == \"$(laneway --version | cut -d ' ' -f 2)\""
    expect_json out '[.devices[] | select(.usable) | .lane] | unique == ["self", "shm", "tcp"]'
    expect_json out 'all(.devices[]; .reason != "" and (.capabilities | type) == "array")'
    expect_json out 'any(.devices[]; .device == "lo" and .mtu > 0 and .bytes_per_second > 0)'
}

info_explains_exclusion() {
    UCX_TLS=tcp laneway info --json >out
    expect_json out 'any(.devices[]; .lane == "shm" and (.usable | not) and (.reason | test("TLS")))'
}

info_settings() {
    UCX_TLS=tcp LANEWAY_TLS=shm laneway info --json >out
    jq '.settings | map({key: .name, value: .}) | from_entries' out >settings
    expect_json settings '.TLS | .value == "shm" and .source == "LANEWAY_TLS" and .default == "all"'
    expect_json settings '.NET_DEVICES | .value == "lo" and .source == "UCX_NET_DEVICES"'
    expect_json settings '.PEER_TIMEOUT | .value == .default and .source == "default"'
    expect_json settings 'all(.[]; .description != "")'
}

info_bad_settings() {
    expect_failure 1 'TLS.*tpc.*tcp' env UCX_TLS=tpc laneway info --json
    expect_empty out
    expect_failure 1 'NET_DEVICES.*nosuch0' env UCX_NET_DEVICES=nosuch0 laneway info
}

# Whether or not this host has an RDMA device, NET_DEVICES leaves none to use.
info_without_rdma() {
    expect_failure 1 'no lane is left.* rc/[^;]*: (.*no RDMA device|excluded by NET_DEVICES)' \
        env UCX_TLS=rc laneway info
    UCX_TLS=^ib laneway info --json >out
    expect_json out 'all(.devices[]; (.lane | test("^(rc|ud)") | not) and .facts == [])'
}

run_preloads() {
    "${without_leak_check[@]}" laneway run cat /proc/self/maps >maps
    grep -qF "$library" maps
    expect_equal "$("${without_leak_check[@]}" laneway run -- printenv LD_PRELOAD)" "$library"
}

run_keeps_other_preloads() {
    "${without_leak_check[@]}" LD_PRELOAD=libm.so.6 laneway run printenv LD_PRELOAD >out
    expect_equal "$(cat out)" "$library:libm.so.6"
}

run_is_transparent() {
    "${without_leak_check[@]}" laneway run printf '[%s]' 'a b' '' --help -- >out
    expect_equal "$(cat out)" '[a b][][--help][--]'
    expect_failure 42 '^mine$' "${without_leak_check[@]}" laneway run sh -c 'echo mine >&2; exit 42'
}

run_exit_codes() {
    touch plain
    expect_failure 127 "cannot run 'no-such-command'" laneway run no-such-command
    expect_failure 126 "cannot run './plain': Permission denied" laneway run ./plain
}

run_from_moved_installation() {
    cp -a "$LANEWAY_TEST_PREFIX" moved
    "${without_leak_check[@]}" moved/bin/laneway run printenv LD_PRELOAD >out
    expect_equal "$(cat out)" "$(realpath moved/lib/laneway/libucp.so.0)"
    mv moved 'with space'
    expect_failure 125 'a space or a colon' 'with space/bin/laneway' run true
}

ignores_library_path() {
    echo 'not Laneway' >libucp.so.0
    LD_LIBRARY_PATH=$PWD laneway --version >out
    expect_match out '^laneway '
}

for name in version help_texts bad_usage full_disk info_text info_devices info_explains_exclusion \
    info_settings info_bad_settings info_without_rdma run_preloads run_keeps_other_preloads \
    run_is_transparent run_exit_codes run_from_moved_installation ignores_library_path; do
    run_case "$name" "$name"
done
finish
