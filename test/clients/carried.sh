# shellcheck shell=bash
# Proof that Laneway, and not the UCX that a program is linked to, carried its traffic.

# expect_carried LOG LANE_AND_DEVICE MESSAGES RMA_OPERATIONS [PROCESSES]
# In LOG, written with REPORT=on or at LOG_LEVEL=info, PROCESSES (or two) must each report at least
# these counts on a lane that matches the regular expression, and none may report traffic to another
# process elsewhere.
expect_carried() {
    local provers
    provers=$(awk -v lane="^$2\$" -v messages="$3" -v operations="$4" '
        # The launcher may have put the line behind a part of one from another rank.
        { sub(/^.*laneway\[/, "laneway[") }
        $1 ~ /^laneway\[/ && $3 == "peer" && $6 == "carried" {
            if ($5 ~ lane) {
                sent[$1] += $7
                started[$1] += $10
            } else if ($5 !~ /^self\//) {
                strays++
            }
        }
        END {
            for (process in sent) {
                provers += sent[process] >= messages && started[process] >= operations
            }
            print strays ? "stray" : provers + 0
        }' "$1")
    [ "$provers" = "${5:-2}" ] ||
        fail "${5:-2} ranks should report $3 messages and $4 RMA operations on $2:"$'\n'"$(cat "$1")"
}
