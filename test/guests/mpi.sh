#!/bin/bash
# Inside both guests: NetPIPE on the system's MPICH, with one rank in each, over the RDMA lanes.
# The guests have no ssh, so guest 1 leaves the launcher's command for guest 2 in a shared folder.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/lib.sh"
# shellcheck source=test/clients/carried.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/carried.sh"

readonly MAILBOX=/results/mpi-command
readonly FINISHED=/results/mpi-finished

serve_commands() {
    until [ -e "$FINISHED" ]; do
        if [ -e "$MAILBOX" ] && mv "$MAILBOX" "$MAILBOX.taken"; then
            sh "$MAILBOX.taken"
        fi
        sleep 0.2
    done
}

# One size, between NetPIPE's own small messages: it ends a series of sizes early if it is slow.
netpipe_over() {
    need_command mpirun.mpich
    need_command NPmpich2
    cat >ssh <<END
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
shift
echo "\$*" >$MAILBOX.partial && mv $MAILBOX.partial $MAILBOX
END
    chmod +x ssh
    ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0 LANEWAY_TLS=self,$1 \
        timeout --kill-after=5 240 env "LD_PRELOAD=$LANEWAY_TEST_PRELOAD" laneway run --report -- \
        mpirun.mpich -launcher ssh -launcher-exec "$PWD/ssh" -iface eth0 -wdir /tmp \
        -hosts 10.77.0.1,10.77.0.2 -n 2 NPmpich2 -i -l 262144 -u 262144 -n 8 >log 2>&1 ||
        fail "mpirun exited with $?:"$'\n'"$(tail -n 40 log)"
    sed -z 's/laneway\[[^\n]*\n//g' log >results
    expect_match results ' 26214[45] bytes +8 times .*Integrity check passed'
    expect_no_match log 'Integrity check failed|laneway.* (warning|error): |interposer: '
    # A rank's line may follow a part of one of NetPIPE's.
    grep -o 'laneway\[.*' log >report
    expect_carried report "$1/rxe0:1" 8 0
    # The payloads add up to this, whether they went as frames or by the device.
    expect_match report ' [0-9]{7,} bytes out and [0-9]{7,} bytes in'
    expect_match report '^laneway\[node1:'
    expect_match report '^laneway\[node2:'
}

if [ "$NODE" -eq 2 ]; then
    serve_commands
    exit 0
fi
for lane in rc_nosrq ud; do
    run_case "mpich_netpipe_between_guests_over_$lane" netpipe_over "$lane"
done
touch "$FINISHED"
finish
