#!/bin/bash
# Usage: contrib/bench.sh [--all] [OPTION...]
#
# Compares Laneway with the system's UCX. With --all, repeats every figure of docs/performance.md
# for host memory and draws the plots. --help lists the options; that page has the method.
set -euo pipefail
contrib=$(dirname "$0")

# shellcheck source=contrib/packages.sh
. "$contrib/packages.sh" build
install_packages libucx-dev python3
export PYTHONDONTWRITEBYTECODE=1 # make dist takes this folder whole
if [ "${1:-}" = --all ]; then
    install_packages gnuplot-nox openmpi-bin libopenmpi-dev netpipe-openmpi libfabric-bin iproute2
    install_package_group test # for the RDMA guests
    exec python3 "$contrib/bench/report.py" "${@:2}"
fi
exec python3 "$contrib/bench/compare.py" "$@"
