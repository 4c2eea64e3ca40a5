#!/bin/bash
# Usage: contrib/bench.sh [OPTION...]
#
# Compares Laneway with the system's UCX. --help lists the options; docs/performance.md has the
# method.
set -euo pipefail
contrib=$(dirname "$0")

# shellcheck source=contrib/packages.sh
. "$contrib/packages.sh" build
install_packages libucx-dev python3
exec python3 "$contrib/bench/compare.py" "$@"
