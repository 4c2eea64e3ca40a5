#!/bin/bash
# The installed headers and library against UCX's headers, and against each other.
#
# There are two UCXs: the system's, or the one whose include folder LANEWAY_TEST_UCX_INCLUDE names;
# and 1.22, which `make check` fetches. At our own API level the headers must agree exactly. At
# another, the newer may have appended fields and enumerators.

# shellcheck source=test/lib.sh
. "${LANEWAY_TEST_SRCDIR:?run this test through make check}/test/lib.sh"

export LC_ALL=C
read -ra cc <<<"${LANEWAY_TEST_CC:-cc}"
read -ra cxx <<<"${LANEWAY_TEST_CXX:-c++}"
here=$LANEWAY_TEST_SRCDIR/test/abi
library=$LANEWAY_TEST_PREFIX/lib/laneway/libucp.so.0
ours=$LANEWAY_TEST_PREFIX/include/laneway

# Of ucp.h and ucp_compat.h.
readonly FUNCTIONS_IN_1_22=114

# declarations INCLUDE_FOLDER [SOURCE [PATH_REGEX]]
declarations() {
    "${cc[@]}" -E -dD -I"$1" "${2:-$here/api.h}" >preprocessed
    awk -v files="${3:-}" -f "$here/declarations.awk" preprocessed | sort -u
}

exports() {
    nm --dynamic --defined-only "$library" | awk '{ print $3 }' | sort
}

# with_system_ucx COMMAND... and with_ucx_1_22 COMMAND... set $theirs for the command.
with_system_ucx() {
    theirs=${LANEWAY_TEST_UCX_INCLUDE:-/usr/include}
    [ -f "$theirs/ucp/api/ucp.h" ] || skip "UCX's headers (libucx-dev) are not installed"
    "$@"
}

with_ucx_1_22() {
    theirs=$LANEWAY_TEST_BUILDDIR/ucx-1.22/include
    [ -d "$theirs" ] || skip "UCX 1.22's headers were not fetched:" \
        "$(tail -n 1 "$LANEWAY_TEST_BUILDDIR/ucx-headers.log" 2>&1)"
    expect_equal "$(api_level "$theirs")" 22
    "$@"
}

api_level() {
    awk '$2 == "UCP_API_MINOR" { print $3 }' "$1/ucp/api/ucp_version.h"
}

# measure INCLUDE_FOLDER: prints "KIND GROUP NAME<tab>VALUE" for each constant, size and field.
measure() {
    declarations "$1" >declared
    awk -F '\t' '
        function show(format, values) {
            printf "printf(\"%s %s %s\\t%s\\n\", %s);\n", $1, $2, $3, format, values
        }
        BEGIN { print "#include <api.h>\nint main(void) {" }
        $1 == "constant" { show("%lld", "(long long)" $3) }
        $1 == "size" { show("%zu", "sizeof(" $2 ")") }
        $1 == "field" { show("%zu+%zu", "offsetof(" $2 ", " $3 "), sizeof(((" $2 " *)0)->" $3 ")") }
        END { print "return 0; }" }
    ' declared >measure.c
    "${cc[@]}" -I"$1" -I"$here" measure.c -o measure
    ./measure
}

layouts_agree() {
    measure "$ours" >ours.txt
    measure "$theirs" >theirs.txt
    local ahead=$(($(api_level "$ours") - $(api_level "$theirs"))) files=(theirs.txt ours.txt)
    if [ "$ahead" -lt 0 ]; then
        files=(ours.txt theirs.txt)
    fi
    awk -v exact=$((ahead == 0)) -f "$here/compare.awk" "${files[@]}"
}

# C allows a function or a typedef to be declared again only with a compatible type.
prototypes_agree() {
    declarations "$ours" >ours.txt
    declarations "$theirs" >theirs.txt
    awk -F '\t' -v exact=$(($(api_level "$ours") <= $(api_level "$theirs"))) '
        BEGIN { print "#include <api.h>" }
        NR == FNR { known[$2]; next }
        $1 != "function" && $1 != "alias" { next }
        $2 in known { print $3; next }
        exact { print "#error UCX does not declare " $2 }
    ' theirs.txt ours.txt >redeclare.c
    expect_match redeclare.c 'ucp_tag_send_nbx'
    expect_match redeclare.c 'typedef .*ucp_send_callback_t'
    "${cc[@]}" -std=gnu11 -fsyntax-only -I"$theirs" -I"$here" redeclare.c
}

# Fields of one size may still differ in sign, or in what they point to.
field_types_agree() {
    declarations "$ours" >ours.txt
    declarations "$theirs" >theirs.txt
    awk -F '\t' '
        BEGIN { print "#include <api.h>" }
        $1 != "field" || $4 == "" { next }
        NR == FNR { known[$2, $3]; next }
        ($2, $3) in known {
            name = $3
            sub(/.*[.]/, "", name)
            printf "_Static_assert(__builtin_types_compatible_p(typeof(((%s *)0)->%s), ", $2, $3
            printf "typeof(((struct { %s; } *)0)->%s)), \"%s.%s\");\n", $4, name, $2, $3
        }
    ' theirs.txt ours.txt >fields.c
    expect_match fields.c 'ucp_request_param_t.cb.send'
    "${cc[@]}" -std=gnu11 -fsyntax-only -I"$theirs" -I"$here" fields.c
}

# names INCLUDE_FOLDER [PATH_REGEX]: each name that a program could use.
names() {
    declarations "$1" "" "${2:-}" | awk -F '\t' '
        $1 == "constant" { print $1, $3; next }
        $1 == "field" { print $1, $2 "." $3; next }
        { print ($1 == "size" || $1 == "alias" ? "type" : $1), $2 }' | sort -u
}

# The other checks look at what both sides have. This one is that we have all of theirs.
nothing_is_missing() {
    [ "$(api_level "$theirs")" -le "$(api_level "$ours")" ] || skip "that UCX is newer"
    names "$theirs" /ucp/api/ >theirs.txt
    names "$ours" >ours.txt
    for name in 'constant UCP_FEATURE_AM' 'field ucp_am_recv_param_t.reply_ep' 'tag ucp_params' \
        'function ucp_put' 'macro ucp_dt_make_iov' 'type ucp_listener_h'; do
        expect_match theirs.txt "^$name\$"
    done
    comm -23 theirs.txt ours.txt >missing
    sed -n 's/^function //p' theirs.txt | comm -23 - <(exports) | sed 's/^/symbol /' >>missing
    expect_empty missing
}

every_function_is_counted() {
    declarations "$theirs" "$theirs/ucp/api/ucp.h" /ucp/api/ >theirs.txt
    expect_equal "$(grep -c '^function' theirs.txt)" "$FUNCTIONS_IN_1_22"
}

macros_agree() {
    "${cc[@]}" -I"$ours" "$here/macros.c" -o ours
    "${cc[@]}" -I"$theirs" "$here/macros.c" -o theirs
    ./ours >ours.txt
    ./theirs >theirs.txt
    diff theirs.txt ours.txt
}

# headers_compile_alone LANGUAGE STANDARD COMPILER...
headers_compile_alone() {
    local header
    find "$ours" -name '*.h' -printf '%P\n' >headers
    expect_match headers '^laneway\.h$'
    while read -r header; do
        printf '#include <%s>\n' "$header" "$header" >alone
        "${@:3}" -x "$1" -std="$2" -pedantic -Wall -Wextra -Werror -fsyntax-only -I"$ours" \
            -MD -MF used alone
        # A header that we failed to install must not be supplied by a system UCX.
        tr ' ' '\n' <used | grep -vF "$ours/" >foreign
        expect_no_match foreign '/uc[ps]/'
    done <headers
}

has_ucx_soname() {
    readelf --dynamic "$library" >dynamic
    expect_match dynamic 'SONAME.*\[libucp\.so\.0\]'
    expect_no_match dynamic 'VERDEF|NEEDED.*lib(uc[mst]|jansson|ibverbs|rdmacm|mlx5|stdc\+\+)'
}

exports_what_is_declared() {
    printf '#include <%s>\n' laneway{,_gpu}.h ucp/api/device/ucp_host.h ucs/debug/log_def.h >all.c
    declarations "$ours" all.c | awk '$1 == "function" { print $2 }' >declared
    expect_match declared '^ucp_init_version$'
    exports >exported
    diff declared exported
}

# UCXX links only libucp, and counts on that to bring in the log call of libucs.
takes_a_clients_log() {
    cat >log.c <<'END'
#include <stddef.h>
#include <ucs/debug/log_def.h>

int main(void)
{
    ucs_log_component_config_t component = {UCS_LOG_LEVEL_INFO, "UCXX", NULL};

    ucs_log_dispatch("file.c", 1, "main", UCS_LOG_LEVEL_INFO, &component, "line %d", 7);
    return 0;
}
END
    "${cc[@]}" -I"$ours" log.c "$library" -Wl,-rpath,"${library%/*}" -o log
    "${UNDER_LANEWAY[@]}" ./log >out 2>err
    expect_empty out
    expect_match err '^UCXX\[.*\] info: line 7$'
}

installs_out_of_the_way() {
    find "$LANEWAY_TEST_PREFIX" ! -type d -printf '%P\n' >installed
    expect_no_match installed '\.la$|^lib/[^/]*$|^include/uc[ps]/'
}

# links_through_pkg_config LANGUAGE COMPILER...
links_through_pkg_config() {
    local flags
    cat >program <<'END'
#include <laneway.h>
int main(void) { return puts(laneway_version()) < 0; }
END
    export PKG_CONFIG_PATH=$LANEWAY_TEST_PREFIX/lib/pkgconfig
    read -ra flags <<<"$(pkg-config --cflags --libs laneway)"
    "${@:2}" -x "$1" program -o linked "${flags[@]}"
    expect_equal "$(./linked)" "$(pkg-config --modversion laneway)"
}

# expect_caught CHECK REGEX: the check fails, and says why. As a job it keeps its `set -e`.
expect_caught() {
    "$1" >complaint 2>&1 &
    ! wait "$!" || fail "$1 did not notice the planted fault"
    expect_match complaint "$2"
}

# catches_in_header HEADER SED_SCRIPT CHECK REGEX
catches_in_header() {
    cp -r "$ours" planted
    sed -i "$2" "planted/ucp/api/$1"
    ! cmp -s {"$ours",planted}/"ucp/api/$1" || fail "'$2' changes nothing in $1"
    ours=$PWD/planted
    expect_caught "$3" "$4"
}

catches_missing_symbol() {
    exports | sed -e '/^ucp_dt_query$/d' -e 's/.*/void &(void) {}/' >planted.c
    "${cc[@]}" -shared -fPIC planted.c -o planted.so
    library=$PWD/planted.so
    expect_caught nothing_is_missing '^symbol ucp_dt_query$'
    expect_caught exports_what_is_declared '^< ucp_dt_query$'
}

for ucx in system_ucx ucx_1_22; do
    for check in layouts_agree field_types_agree prototypes_agree macros_agree nothing_is_missing; do
        run_case "${check}_with_$ucx" "with_$ucx" "$check"
    done
done
run_case every_function_is_counted with_ucx_1_22 every_function_is_counted

run_case catches_wrong_offset with_ucx_1_22 catches_in_header ucp_memory.h \
    's/unsigned flags;/unsigned prot;/; t; s/unsigned prot;/unsigned flags;/' \
    layouts_agree 'field ucp_mem_map_params_t prot: 28\+4, but 24\+4'
run_case catches_wrong_constant with_ucx_1_22 catches_in_header ucp_context.h \
    's/UCP_FEATURE_AM = UCS_BIT(6)/UCP_FEATURE_AM = UCS_BIT(9)/' \
    layouts_agree 'UCP_FEATURE_AM: 64, but 512'
run_case catches_wrong_field_type with_ucx_1_22 catches_in_header ucp_memory.h \
    's/unsigned prot;/int prot;/' field_types_agree 'ucp_mem_map_params_t.prot'
run_case catches_wrong_prototype with_ucx_1_22 catches_in_header ucp_compat.h \
    's/uint32_t add,/uint64_t add,/' prototypes_agree 'conflicting types for .ucp_atomic_add32'
run_case catches_missing_enum with_ucx_1_22 catches_in_header ucp_compat.h \
    '/^enum ucp_ep_close_mode/,/^}/d' nothing_is_missing '^constant UCP_EP_CLOSE_MODE_FORCE$'
run_case catches_missing_symbol with_ucx_1_22 catches_missing_symbol

run_case headers_compile_alone_as_c headers_compile_alone c c99 "${cc[@]}"
run_case headers_compile_alone_as_cxx headers_compile_alone c++ c++11 "${cxx[@]}"
run_case has_ucx_soname has_ucx_soname
run_case exports_what_is_declared exports_what_is_declared
run_case takes_a_clients_log takes_a_clients_log
run_case installs_out_of_the_way installs_out_of_the_way
run_case c_links_through_pkg_config links_through_pkg_config c "${cc[@]}"
run_case cxx_links_through_pkg_config links_through_pkg_config c++ "${cxx[@]}"
finish
