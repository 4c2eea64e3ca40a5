#!/bin/bash
# Usage: contrib/lint.sh [CHECK...]
#
# Runs the named checks, or all of them: format, tidy, shell, python, layers, dist. Ends with the
# line "N passed, N failed". Looks at every file that git tracks or would add.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

readonly CHECKS=(format tidy shell python layers dist)

# files PATHSPEC...
files() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

# Leaves the path of a configured build in $folder.
folder=
configure_once() {
    [ -n "$folder" ] || folder=$(contrib/configure.sh lint)
}

check_format() {
    files '*.[ch]' '*.cc' '*.cu' | xargs clang-format --dry-run --Werror
}

# tidy PATHSPEC COMPILER_FLAG...: headers are checked as part of the files that include them.
tidy() {
    files "$1" | xargs -P 2 -I '{}' clang-tidy --quiet '{}' -- "${@:2}" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

check_tidy() {
    local flags cuda status=0

    cuda=$(contrib/cuda-toolkit.sh) && CUDA_HOME=$cuda configure_once || return
    read -ra flags < <(pkg-config --cflags libsodium jansson gtest ompi-c) || return
    # As system headers, those of dependencies are not checked.
    flags=("${flags[@]/#-I/-isystem}" -D_GNU_SOURCE -Isrc -Itest -include "$folder/config.h"
        -Wall -Wextra -Wshadow -idirafter "$cuda/include")
    tidy '*.c' -std=c11 -Wstrict-prototypes -Wmissing-prototypes "${flags[@]}" || status=1
    tidy '*.cc' -std=c++17 "${flags[@]}" || status=1
    return "$status"
}

check_shell() {
    files '*.sh' .ci/run contrib/completion/laneway | xargs shellcheck
}

check_python() {
    local venv=build/venv sources

    mapfile -t sources < <(files '*.py')
    if [ "${#sources[@]}" -eq 0 ]; then
        return 0
    fi
    if [ ! -x "$venv/bin/mypy" ]; then
        install_packages python3-venv && python3 -m venv "$venv" &&
            "$venv/bin/pip" install --quiet ruff==0.6.9 mypy==1.11.2 || return
    fi
    "$venv/bin/ruff" check --no-cache "${sources[@]}" &&
        "$venv/bin/ruff" format --no-cache --check --line-length 100 "${sources[@]}" &&
        "$venv/bin/mypy" --strict --cache-dir build/mypy "${sources[@]}"
}

# includes FOLDER: prints "FILE:LINE:#include <HEADER>" for each header of another folder.
includes() {
    files "$1/*.[ch]" | xargs grep -HnE '^# *include *[<"](uc[pst]/|tools/|laneway(_gpu)?\.h|\.\./)'
}

# Includes point down only: ucs, then uct, then ucp. The tools see what users see.
check_layers() {
    local public

    public=$(sed '/^include /,$d' Makefile.am | grep -oP 'src/\K\S+\.h')
    ! {
        includes src/ucs | grep -v '[<"]ucs/'
        includes src/uct | grep -vE '[<"]uc[st]/'
        includes src/ucp | grep -vE '[<"](uc[pst]/|laneway(_gpu)?\.h)'
        includes src/tools | grep -v '[<"]tools/' | grep -vF "$public"
        true
    } | sed 's/$/: this layer may not include that/' | grep .
}

# A file that no Makefile.am lists would be missing from `make dist`.
check_dist() {
    configure_once && make -s -C "$folder" distdir distdir=dist || return
    ! comm -23 <(files ':!.gitignore' | sort) <(find "$folder/dist" -type f -printf '%P\n' | sort) |
        sed 's/$/: not in the distribution/' | grep .
}

# shellcheck source=contrib/checks.sh
. contrib/checks.sh
choose_checks "$@"

# shellcheck source=contrib/packages.sh
. contrib/packages.sh lint || exit
git rev-parse --git-dir >/dev/null || exit

run_checks
