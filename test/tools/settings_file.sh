#!/bin/bash
# Settings files, as `laneway info` reads them.

# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

export LANEWAY_CONFIG_FILE=my.conf

# expect_settings [NAME=VALUE@SOURCE...]: all that do not have their default, but for NET_DEVICES.
expect_settings() {
    laneway info --json >out 2>err
    expect_equal "$(jq -r '[.settings[] | select(.source != "default" and .name != "NET_DEVICES") |
        "\(.name)=\(.value)@\(.source)"] | join(" ")' out)" "$*"
}

# spelt FORMAT: each way to write the same two settings gives the same result.
spelt() {
    printf %b "$1" >my.conf
    expect_settings TLS=shm,tcp@my.conf:1 LINGER=2s@my.conf:2
    expect_empty err
}

# refused FORMAT REGEX
refused() {
    printf %b "$1" >my.conf
    expect_failure 1 "error: (ucp_init: )?my\.conf:$2" laneway info
}

comments_and_sections() {
    cat >my.conf <<'END'
# UCX_TLS=self
  ; UCX_TLS=self

UCX_MEMTYPE_CACHE=n
OSHMEM_UCX_TLS=self
UCX_LOG_FILE=
[Some processor]
CPU model=Some
UCX_BCOPY_BW=1MBs
UCX_MAX_RNDV_RAILS=3
[ everyone ] # has no condition
UCX_LINGER=2s
END
    expect_settings LINGER=2s@my.conf:12
    expect_match err 'warning: my\.conf:10: ignoring UCX_MAX_RNDV_RAILS, .*condition$'
    expect_equal "$(wc -l <err)" 1
}

strongest_line_wins() {
    printf '%s\n' LANEWAY_TLS=shm UCX_TLS=tpc UCX_LINGER=1 UCX_LINGER=2 UCX_LINGER= >my.conf
    expect_settings TLS=shm@my.conf:1 LINGER=2@my.conf:4
}

environment_wins() {
    printf '%s\n' LANEWAY_TLS=tpc LANEWAY_LINGER=1 >my.conf
    UCX_TLS=tcp UCX_LINGER='' expect_settings TLS=tcp@UCX_TLS LINGER=1@my.conf:2
}

misspelt_key() {
    echo LANEWAY_LINGRE=1 >my.conf
    expect_settings
    expect_match err 'warning: my\.conf:1: ignoring LANEWAY_LINGRE, .*nearest is LANEWAY_LINGER$'
    echo LOG_LEVEL=error >>my.conf
    expect_settings LOG_LEVEL=error@my.conf:2
    expect_empty err
}

unknown_device() {
    unset UCX_NET_DEVICES
    refused '\nUCX_NET_DEVICES=l0\n' '2: NET_DEVICES=l0: unknown device'
}

unusable_file() {
    expect_failure 1 'cannot read the settings file my\.conf: No such file' laneway info
    LANEWAY_CONFIG_FILE=. expect_failure 1 'Is a directory' laneway info
    LANEWAY_CONFIG_FILE=/dev/zero expect_failure 1 'File too large' laneway info
}

large_file_and_long_path() {
    local folder
    folder=$(printf 'folder-%s/' {1..20})
    mkdir -p "$folder"
    { printf '# a comment of some length, number %s\n' {1..5000} && echo TLS=tpc; } >"$folder/my.conf"
    LANEWAY_CONFIG_FILE=${folder}my.conf expect_failure 1 \
        'error: \.\.\..*folder-20/my\.conf:5001: TLS=tpc: .*"tcp"$' laneway info
}

# In a mount namespace, so that the machine's own /etc plays no part.
usual_files() {
    local file files=(./ucx.conf dir/ucx.conf home/.laneway.conf home/ucx.conf /etc/laneway.conf
        /etc/ucx/ucx.conf)
    need_namespaces
    mkdir -p dir home etc/ucx
    cp /etc/ld.so.cache etc
    for file in "${files[@]}"; do
        echo UCX_LINGER=1 >"./$file"
    done
    echo 'UCX_IB_SL=3' >>etc/ucx/ucx.conf
    printf '%s\n' '[Tuning]' 'CPU model=Some' UCX_IB_SL=4 >>etc/ucx/ucx.conf
    laneway() {
        HOME=home UCX_CONFIG_DIR=dir unshare -m sh -c 'mount --bind etc /etc && exec laneway "$@"' \
            sh "$@"
    }

    LANEWAY_CONFIG_FILE=/dev/null expect_settings
    unset LANEWAY_CONFIG_FILE
    for file in "${files[@]}"; do
        expect_settings "LINGER=1@$file:1" IB_SL=3@/etc/ucx/ucx.conf:2
        expect_empty err
        rm "./$file"
    done
    mkfifo ucx.conf
    expect_settings
}

run_case plain spelt 'UCX_TLS=shm,tcp\nUCX_LINGER=2s\n'
run_case own_prefix_or_none spelt 'LANEWAY_TLS=shm,tcp\nLINGER=2s\n'
run_case lower_case spelt 'ucx_tls=shm,tcp\nLaneway_Linger=2s\n'
run_case no_last_newline spelt 'UCX_TLS=shm,tcp\nUCX_LINGER=2s'
run_case crlf spelt 'UCX_TLS=shm,tcp\r\nUCX_LINGER=2s\r\n'
run_case cr spelt 'UCX_TLS=shm,tcp\rUCX_LINGER=2s\r'
run_case byte_order_mark spelt '\xef\xbb\xbfUCX_TLS=shm,tcp\r\nUCX_LINGER=2s\r\n'
run_case quotes spelt "UCX_TLS=\"shm, tcp\"\nUCX_LINGER='2s' # note\n"
run_case export spelt 'export UCX_TLS=shm,tcp;\n\texport\tUCX_LINGER="2s"\n'
run_case spaces spelt '  UCX_TLS = shm , tcp  \n\tUCX_LINGER\t:\t2 s\t\n'
run_case comments spelt 'UCX_TLS=shm,tcp # a=b\nUCX_LINGER=2s ; "c\n'

run_case bad_value refused '# one\r\n\r\nUCX_TLS=tpc\r\n' '3: TLS=tpc: unknown lane.*"tcp"$'
run_case no_sign refused '\nUCX_TLS tcp\n' '2: expected KEY=value'
run_case no_key refused '=tcp\n' '1: expected KEY=value'
run_case key_with_a_space refused 'set UCX_TLS=tcp\n' '1: a key cannot have a space'
run_case open_quote refused 'UCX_TLS="tcp\n"\n' '1: the quote is not closed'
run_case after_quote refused 'UCX_TLS="tcp",shm\n' '1: text follows'
run_case two_on_a_line refused 'export UCX_OTHER=1 UCX_TLS=tcp\n' '1: put each setting on a line'
run_case two_commands refused 'export UCX_OTHER="1"; export UCX_TLS=tcp\n' "1: text follows a ';'"
run_case list_with_semicolons refused 'UCX_TLS=self;tcp\n' "1: text follows a ';'"
run_case open_section refused '[section\n' '1: expected \[SECTION\]'
run_case utf_16 refused '\xff\xfeT\0L\0S\0=\0' '1: .*save the file as UTF-8'

for name in comments_and_sections strongest_line_wins environment_wins misspelt_key unknown_device \
    unusable_file large_file_and_long_path usual_files; do
    run_case "$name" "$name"
done
finish
