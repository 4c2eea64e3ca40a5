# shellcheck shell=bash
# For a script whose checks are functions called check_NAME, and are listed in CHECKS.

# choose_checks [NAME...]: sets chosen to those, or to all. Ends the script at an unknown name.
choose_checks() {
    local check

    chosen=("$@")
    [ $# -gt 0 ] || chosen=("${CHECKS[@]}")
    for check in "${chosen[@]}"; do
        if ! declare -F "check_$check" >/dev/null; then
            echo "$0: unknown check '$check'; the checks are: ${CHECKS[*]}" >&2
            exit 2
        fi
    done
}

# Runs the chosen checks, and ends the script with the line "N passed, N failed".
run_checks() {
    local check status failed=0

    for check in "${chosen[@]}"; do
        # Not the condition of an `if`, where the shell would ignore a check's own `set -e`.
        "check_$check"
        status=$?
        if [ "$status" -eq 0 ]; then
            echo "ok $check"
        else
            echo "not ok $check"
            failed=$((failed + 1))
        fi
    done
    echo "$((${#chosen[@]} - failed)) passed, $failed failed"
    exit $((failed > 0))
}
