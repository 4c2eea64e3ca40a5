#!/bin/bash
# Usage: run-isolated.sh COMMAND [ARGUMENT...]
#
# Runs one test in a fresh network namespace that has only loopback, so that its traffic cannot
# leave the machine, and ends it after LANEWAY_TEST_TIMEOUT seconds (default 1800).
# LANEWAY_TEST_ISOLATED=1 tells the test that it may create links and further namespaces.
set -eu

if [ $# -eq 0 ]; then
    echo "usage: $0 COMMAND [ARGUMENT...]" >&2
    exit 2
fi

# The caller's settings must not change a result.
unset "${!UCX_@}" LANEWAY_TEST_ISOLATED
for name in "${!LANEWAY_@}"; do
    if [[ $name != LANEWAY_TEST_* ]]; then
        unset "$name"
    fi
done
export LANEWAY_CONFIG_FILE=/dev/null

export PATH=$PATH:/usr/sbin:/sbin
limit=(timeout --verbose --kill-after=10 "${LANEWAY_TEST_TIMEOUT:-1800}")

# The second form maps the caller to root in a user namespace, which needs no privilege.
for flags in -n -rn; do
    if unshare "$flags" ip link set lo up 2>/dev/null; then
        export LANEWAY_TEST_ISOLATED=1
        exec unshare "$flags" sh -c 'ip link set lo up && exec "$@"' sh "${limit[@]}" "$@"
    fi
done

echo "$0: cannot create a network namespace: using loopback; cases that need one will skip" >&2
export UCX_NET_DEVICES=lo
exec "${limit[@]}" "$@"
