#!/bin/bash
# Usage: contrib/clients.sh [--folder DIR] [--prefix DIR] [--ucx] [--only REGEX] [CLIENT...]
#
# Runs clients that Debian does not package on Laneway, over shm and TCP, in a network namespace
# that has only loopback. Ends with the line "N passed, N failed". The clients are openmpi and mpich
# from conda-forge, and nixl and ucxx from PyPI; the default is all. Needs micromamba, and 1.5 GB.
#
#   --folder DIR   where the clients are installed (build/clients)
#   --prefix DIR   an installed Laneway (by default, contrib/build.sh makes one)
#   --ucx          run on each client's own UCX instead, to see whose fault a failure is
#   --only REGEX   run only the cases whose names match
set -euo pipefail

source=$(cd "$(dirname "$0")/.." && pwd)
readonly ALL_CLIENTS=(openmpi mpich nixl ucxx)
readonly MPI4PY=4.1.2
readonly PYTHON=python=3.12

usage() {
    sed -En '2,/^set /s/^# ?//p' "$0"
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is not installed: see https://mamba.readthedocs.io"
        return 1
    fi
    micromamba create --yes --quiet --prefix "$1" --override-channels -c conda-forge "${@:2}"
}

# mpi4py's own test suite is only in its source distribution.
install_mpi() {
    conda_environment "$1" "$2" ucx=1.22.0 "mpi4py=$MPI4PY" "$PYTHON" pip &&
        "$1/bin/python" -m pip download --quiet --no-deps --no-binary mpi4py --dest "$1" \
            "mpi4py==$MPI4PY" &&
        tar -xzf "$1/mpi4py-$MPI4PY.tar.gz" -C "$1" --strip-components 1 "mpi4py-$MPI4PY/test"
}

# install_wheels FOLDER REQUIREMENT...: exactly these, and none of their other dependencies.
install_wheels() {
    conda_environment "$1" "$PYTHON" pip &&
        "$1/bin/python" -m pip install --quiet --no-deps "${@:2}"
}

install_openmpi() {
    install_mpi "$1" openmpi=5.0.11
}

install_mpich() {
    install_mpi "$1" mpich=5.0.2
}

# NIXL asks for torch, which it needs only for tensors. The wheel's example is not executable.
install_nixl() {
    install_wheels "$1" nixl-cu12==1.5.2 numpy==2.4.6 &&
        chmod +x "$1"/lib/python3.12/site-packages/nixl_cu12.scripts/nixl_example
}

install_ucxx() {
    install_wheels "$1" ucxx-cu12==0.52.0 libucxx-cu12==0.52.0 libucx-cu12==1.21.0 \
        librmm-cu12==26.10.0 rapids-logger==0.3.0 numpy==2.4.6
}

# The stamp holds the recipes, so a new version or an interrupted installation starts afresh.
install_client() {
    local target=$folder/$1 recipe
    recipe=$(declare -f "install_$1" install_mpi install_wheels && declare -p MPI4PY PYTHON)
    if [ "$(cat "$target.stamp" 2>/dev/null)" = "$recipe" ]; then
        return 0
    fi
    if [ -e "$target" ] && [ ! -e "$target.stamp" ]; then
        echo "$0: $target exists, and this script did not make it" >&2
        exit 1
    fi

    echo "Installing $1 in $target" >&2
    : >"$target.stamp"
    rm -rf "$target"
    if ! "install_$1" "$target" >"$target.log" 2>&1; then
        cat "$target.log" >&2
        echo "$0: cannot install $1" >&2
        exit 1
    fi
    echo "$recipe" >"$target.stamp"
}

folder=$source/build/clients
prefix=
library=laneway
only=
clients=()
while [ $# -gt 0 ]; do
    case $1 in
    --folder | --prefix | --only)
        if [ $# -lt 2 ]; then
            echo "$0: $1 needs a value" >&2
            exit 2
        fi
        printf -v "${1#--}" %s "$2"
        shift
        ;;
    --ucx) library=ucx ;;
    --help | -h)
        usage
        exit
        ;;
    openmpi | mpich | nixl | ucxx) clients+=("$1") ;;
    *)
        echo "$0: unknown argument '$1'" >&2
        usage >&2
        exit 2
        ;;
    esac
    shift
done
if [ "${#clients[@]}" -eq 0 ]; then
    clients=("${ALL_CLIENTS[@]}")
fi

if [ -z "$prefix" ]; then
    prefix=$("$source/contrib/build.sh")
elif [ ! -x "$prefix/bin/laneway" ]; then
    echo "$0: $prefix has no bin/laneway" >&2
    exit 2
fi
prefix=$(realpath "$prefix")
mkdir -p "$folder"
folder=$(realpath "$folder")
for client in "${clients[@]}"; do
    install_client "$client"
done

results=$(mktemp)
trap 'rm -f "$results"' EXIT
status=0
LANEWAY_TEST_SRCDIR=$source LANEWAY_TEST_BUILDDIR=$folder LANEWAY_TEST_PREFIX=$prefix \
    LANEWAY_TEST_TIMEOUT=${LANEWAY_TEST_TIMEOUT:-7200} "$source/test/run-isolated.sh" \
    "$source/contrib/clients/cases.sh" "$library" "$only" "${clients[@]}" | tee "$results" ||
    status=$?

passed=$(grep -c '^ok ' "$results" || true)
failed=$(grep -Ec '^(not ok|skip) ' "$results" || true)
if [ "$failed" -eq 0 ] && { [ "$status" -ne 0 ] || [ "$passed" -eq 0 ]; }; then
    echo "not ok: the run was cut short, or no case matched"
    failed=1
fi
echo "$passed passed, $failed failed"
exit $((failed > 0))
