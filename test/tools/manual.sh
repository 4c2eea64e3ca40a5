#!/bin/bash
# The manual, the man page and the completion keep up with the product.

# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

readonly DOCS=$LANEWAY_TEST_SRCDIR/docs

settings_table() {
    "$LANEWAY_TEST_SRCDIR/contrib/settings-table.sh" >generated
    sed -n '/^| Setting | Default/,/^$/p' "$DOCS/settings.md" | grep . | diff - generated
}

man_page_has_every_option() {
    local command option
    sed 's/\\-/-/g; s/\\f[BIRP]//g' "$LANEWAY_TEST_PREFIX/share/man/man1/laneway.1" >page
    for command in $(laneway --help | awk '/^  [a-z]/ { print $1 }'); do
        sed -n "/^\.SS $command\$/,/^\.S[HS] /p" page >section
        laneway "$command" --help | grep -oP '(?<=[ \[])--?[a-zA-Z][a-z-]*' >options
        while read -r option; do
            expect_match section "(^|[ \"])$option\\b"
        done <options
    done
}

doctor_page_has_every_cause() {
    grep -oP '\] = "\K[a-z_]+' "$LANEWAY_TEST_SRCDIR/src/tools/doctor/findings.c" | sort >causes
    # shellcheck disable=SC2016 # The backquotes are Markdown.
    sed -n '/^| Cause /,/^$/p' "$DOCS/doctor.md" | grep -oP '^\| `\K[a-z_]+' | sort | diff - causes
}

links_lead_somewhere() {
    local page link target
    for page in "$DOCS"/*.md "$DOCS/../README.md"; do
        for link in $(grep -oP '\]\(\K[^):]+(?=\))' "$page" || true); do
            target=${page%/*}/${link%%#*}
            [[ $link != \#* ]] || target=$page
            [ -f "$target" ] || fail "$page links to $link, which does not exist"
            [[ $link == *#* ]] || continue
            sed -n 's/^#\+ //p' "$target" | tr 'A-Z ' a-z- | tr -cd 'a-z0-9_\n-' >anchors
            grep -qx -- "${link#*#}" anchors || fail "$page links to $link, which is no heading"
        done
    done
}

# completes 'WORD...' 'EXPECTED...'
completes() {
    read -ra COMP_WORDS <<<"$1"
    [[ $1 != *' ' ]] || COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _laneway
    expect_equal "${COMPREPLY[*]}" "$2"
}

completion() {
    # shellcheck source=contrib/completion/laneway
    . "$LANEWAY_TEST_PREFIX/share/bash-completion/completions/laneway"
    completes 'laneway ' 'doctor info perftest run'
    completes 'laneway --v' --version
    completes 'laneway doctor --s' --server
    completes 'laneway info --j' --json
    completes 'laneway perftest -t tag_sync_l' tag_sync_lat
    completes 'laneway perftest -m cuda-' cuda-managed
    completes 'laneway run --report -- lanewa' laneway

    # shellcheck disable=SC2016 # The name must stay unexpanded.
    local name='odd$(touch ran)'
    install /dev/null "$name"
    PATH=$PWD:$PATH completes 'laneway run odd' "$name"
    [ ! -e ran ]
}

for name in settings_table man_page_has_every_option doctor_page_has_every_cause \
    links_lead_somewhere completion; do
    run_case "$name" "$name"
done
finish
