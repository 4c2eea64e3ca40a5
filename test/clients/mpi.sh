# shellcheck shell=bash
# Starting Debian's MPIs through `laneway run`, and the cases that both of them run. MPI is "openmpi"
# or "mpich": the suffix of their commands, whose plain names may stand for either.
# shellcheck source=test/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/lib.sh"
# shellcheck source=test/clients/carried.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/carried.sh"

readonly CLIENTS=$LANEWAY_TEST_SRCDIR/test/clients

# Nothing here tells an MPI to use UCP: that is for `laneway run` to do.
unset "${!OMPI_@}" "${!PMIX_@}" "${!MPICH_@}" "${!MPIR_@}"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 UCX_NET_DEVICES=lo
export HOME=$TEST_TMP TMPDIR=$TEST_TMP OPENBLAS_NUM_THREADS=1

# shellcheck disable=SC2034 # They are looked up by name.
{
    open_mpi_options=(--oversubscribe --bind-to none --mca mpi_yield_when_idle 1
        --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo)
    launcher_openmpi=(mpirun.openmpi "${open_mpi_options[@]}")
    launcher_oshmem=(oshrun "${open_mpi_options[@]}")
    launcher_mpich=(mpirun.mpich -iface lo)
}

# build COMPILER NAME: prints the path of the program, which it compiles once.
build() {
    local program=$TEST_TMP/$2.$1
    [ -x "$program" ] || "$1" -O1 -o "$program" "$CLIENTS/$2.c" >&2
    echo "$program"
}

# succeeds COMMAND [ARGUMENT...]: its output goes to the files "out" and "log".
succeeds() {
    timeout --kill-after=5 300 "$@" >out 2>log || fail "exit status $?:"$'\n'"$(tail -n 40 out log)"
}

# launch PROGRAM [ARGUMENT...]: with $MPI, on $RANKS ranks, over $LANE. `laneway run` stands before
# the launcher or after it, so that each lane and each number of ranks sees both.
launch() {
    local -n launcher=launcher_$MPI
    local run=("${LANEWAY_RUN[@]}" --report --)

    need_command "${launcher[0]}"
    export LANEWAY_TLS=self,$LANE
    case $LANE,$RANKS in
    shm,2 | tcp,4) succeeds "${run[@]}" "${launcher[@]}" -n "$RANKS" "$@" ;;
    *) succeeds "${launcher[@]}" -n "$RANKS" "${run[@]}" "$@" ;;
    esac
    expect_no_match log '^laneway(\[.*\]|:) (warning|error): '
}

# each_rank_carried MESSAGES RMA_OPERATIONS
each_rank_carried() {
    expect_carried log "$LANE/.*" "$1" "$2" "$RANKS"
}

# our_program NAME MESSAGES RMA_OPERATIONS
our_program() {
    need_command "mpicc.$MPI"
    launch "$(build "mpicc.$MPI" "$1")"
    expect_match out '^passed$'
    each_rank_carried "$2" "$3"
}

# netpipe PROGRAM
netpipe() {
    need_command "$1"
    launch "$1" -i -u 1048576 -n 5
    # Without the report, which may have cut a line in two.
    sed -z 's/laneway\[[^\n]*\n//g' out log >all
    expect_match all ' 786433 bytes .*Integrity check passed'
    expect_no_match all 'Integrity check failed'
    each_rank_carried 100 0
}

# hpcc reads the first word of each line; the first two lines and one separator are free text.
write_hpcc_input() {
    printf '%s\n' 'One problem of order 256' 'on a grid with two columns' HPL.out 8 \
        1 256 1 32 0 1 $((RANKS / 2)) 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 \
        'PTRANS takes no further sizes' 0 0 0 0 >hpccinf.txt
}

expect_hpcc_success() {
    expect_match hpccoutf.txt '^Success=1$'
    expect_match hpccoutf.txt '^HPL_N=256$'
    expect_match hpccoutf.txt '^MPIRandomAccess_Errors=0$'
    expect_no_match hpccoutf.txt 'FAILED'
}

# packaged VARIABLE PATTERN: finds a program under the folder of libraries.
packaged() {
    local path
    path=$(compgen -G "/usr/lib/*/$2") || skip "$2 is not installed"
    printf -v "$1" %s "$path"
}

# ScaLAPACK's own test of its LU solver: one matrix of order 24, on a grid with two columns.
scalapack() {
    local program
    packaged program "scalapack/$MPI-tests/xdlu"
    printf '%s\n' "'LU'" "'Laneway'" "'LU.out'" 6 1 24 24 1 6 1 2 1 2 1 $((RANKS / 2)) 2 3.0 F >LU.dat
    launch "$program"
    expect_match out '^ +1 tests completed and passed residual checks'
    each_rank_carried 20 0
}

# coarrays NAME RMA_OPERATIONS: one of OpenCoarrays' own tests, which are one-sided MPI. Some ranks
# are only targets, so the operations are those of all.
coarrays() {
    local program operations
    packaged program "open-coarrays/$MPI/bin/OpenCoarrays-*-tests/$1"
    launch "$program"
    expect_match out '[Tt]est passed'
    each_rank_carried 1 0
    operations=$(awk -v lane="^$LANE/" '$5 ~ lane && $6 == "carried" { n += $10 } END { print n }' log)
    [ "$operations" -ge "$2" ] || fail "only $operations RMA operations:"$'\n'"$(cat log)"
}

# over_each_lane NAME RANK_COUNTS COMMAND [ARGUMENT...]
over_each_lane() {
    local LANE RANKS
    for LANE in shm tcp; do
        for RANKS in $2; do
            run_case "${MPI}_$1_on_${RANKS}_ranks_over_$LANE" "${@:3}"
        done
    done
}
