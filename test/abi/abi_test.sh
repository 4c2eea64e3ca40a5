#!/bin/bash
# The installed headers and library against UCX's headers, and against each other.
#
# LANEWAY_TEST_UCX_INCLUDE names UCX's include folder (default /usr/include). At our own API level
# the two must agree exactly. At another, the newer may have appended fields and enumerators.

# shellcheck source=test/lib.sh
. "${LANEWAY_TEST_SRCDIR:?run this test through make check}/test/lib.sh"

export LC_ALL=C
read -ra cc <<<"${LANEWAY_TEST_CC:-cc}"
read -ra cxx <<<"${LANEWAY_TEST_CXX:-c++}"
here=$LANEWAY_TEST_SRCDIR/test/abi
library=$LANEWAY_TEST_PREFIX/lib/laneway/libucp.so.0
ours=$LANEWAY_TEST_PREFIX/include/laneway
theirs=${LANEWAY_TEST_UCX_INCLUDE:-/usr/include}

# declarations INCLUDE_FOLDER [HEADER]
declarations() {
    "${cc[@]}" -E -dD -I"$1" "$1/${2:-ucp/api/ucp.h}" >preprocessed
    awk -f "$here/declarations.awk" preprocessed | sort -u
}

need_ucx_headers() {
    [ -f "$theirs/ucp/api/ucp.h" ] || skip "UCX's headers (libucx-dev) are not installed"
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
        BEGIN { print "#include <ucp/api/ucp.h>\nint main(void) {" }
        $1 == "constant" { show("%lld", "(long long)" $3) }
        $1 == "size" { show("%zu", "sizeof(" $2 ")") }
        $1 == "field" { show("%zu+%zu", "offsetof(" $2 ", " $3 "), sizeof(((" $2 " *)0)->" $3 ")") }
        END { print "return 0; }" }
    ' declared >measure.c
    "${cc[@]}" -I"$1" measure.c -o measure
    ./measure
}

layouts_agree() {
    need_ucx_headers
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
    need_ucx_headers
    declarations "$ours" >ours.txt
    declarations "$theirs" >theirs.txt
    awk -F '\t' -v exact=$(($(api_level "$ours") <= $(api_level "$theirs"))) '
        BEGIN { print "#include <ucp/api/ucp.h>" }
        NR == FNR { known[$2]; next }
        $1 != "function" && $1 != "alias" { next }
        $2 in known { print $3; next }
        exact { print "#error UCX does not declare " $2 }
    ' theirs.txt ours.txt >redeclare.c
    expect_match redeclare.c 'ucp_tag_send_nbx'
    expect_match redeclare.c 'typedef .*ucp_send_callback_t'
    "${cc[@]}" -std=gnu11 -fsyntax-only -I"$theirs" redeclare.c
}

macros_agree() {
    need_ucx_headers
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
    declarations "$ours" laneway.h | awk '$1 == "function" { print $2 }' >declared
    expect_match declared '^ucp_init_version$'
    nm --dynamic --defined-only "$library" | awk '{ print $3 }' | sort >exported
    diff declared exported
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

run_case layouts_agree_with_ucx layouts_agree
run_case prototypes_agree_with_ucx prototypes_agree
run_case macros_agree_with_ucx macros_agree
run_case headers_compile_alone_as_c headers_compile_alone c c99 "${cc[@]}"
run_case headers_compile_alone_as_cxx headers_compile_alone c++ c++11 "${cxx[@]}"
run_case has_ucx_soname has_ucx_soname
run_case exports_what_is_declared exports_what_is_declared
run_case installs_out_of_the_way installs_out_of_the_way
run_case c_links_through_pkg_config links_through_pkg_config c "${cc[@]}"
run_case cxx_links_through_pkg_config links_through_pkg_config c++ "${cxx[@]}"
finish
