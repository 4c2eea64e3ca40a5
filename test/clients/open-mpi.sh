#!/bin/bash
# The system's Open MPI, unmodified, runs real programs on the library over both lanes.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/lib.sh"
# shellcheck source=test/clients/carried.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/carried.sh"

# mpi LANE PROGRAM [ARGUMENT...]: two ranks; their output goes to the files "out" and "log".
mpi() {
    local lane=$1
    shift
    need_command mpirun.openmpi
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$PWD \
        UCX_NET_DEVICES=lo LANEWAY_TLS=self,$lane LANEWAY_LOG_LEVEL=info \
        timeout --kill-after=5 180 mpirun.openmpi -n 2 --oversubscribe --bind-to none \
        --mca oob_tcp_if_include lo --mca btl self --mca mpi_yield_when_idle 1 \
        --mca pml ucx --mca osc ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
        "${UNDER_LANEWAY[@]}" "$@" >out 2>log ||
        fail "mpirun exited with $?:"$'\n'"$(tail -n 40 out log)"
    expect_no_match log '^laneway\[.*\] (warning|error): '
}

# hpcc reads the first word of each line; the first two lines and one separator are free text.
write_hpcc_input() {
    printf '%s\n' 'One problem of order 256' 'on a grid of 1 by 2' HPL.out 8 \
        1 256 1 32 0 1 1 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 \
        'PTRANS takes no further sizes' 0 0 0 0 >hpccinf.txt
}

hpcc_passes() {
    need_command hpcc
    write_hpcc_input
    mpi "$1" hpcc
    expect_match hpccoutf.txt '^Success=1$'
    expect_match hpccoutf.txt '^HPL_N=256$'
    expect_match hpccoutf.txt '^MPIRandomAccess_Errors=0$'
    expect_no_match hpccoutf.txt 'FAILED'
    expect_carried log "$1/.*" 1000 0
}

netpipe_passes() {
    need_command NPopenmpi
    mpi "$1" NPopenmpi -i -u 1048576 -n 5
    cat out log >all
    expect_match all ' 786433 bytes .*Integrity check passed'
    expect_no_match all 'Integrity check failed'
    expect_carried log "$1/.*" 100 0
}

one_sided_passes() {
    need_command mpicc.openmpi
    mpicc.openmpi -O1 -o one_sided "$LANEWAY_TEST_SRCDIR/test/clients/one_sided.c"
    mpi "$1" ./one_sided
    expect_match out '^passed$'
    expect_carried log "$1/.*" 1 600
}

for lane in shm tcp; do
    run_case "open_mpi_hpcc_over_$lane" hpcc_passes "$lane"
    run_case "open_mpi_netpipe_over_$lane" netpipe_passes "$lane"
    run_case "open_mpi_one_sided_over_$lane" one_sided_passes "$lane"
done
finish
