#!/bin/bash
# The system's Open MPI, its OpenSHMEM and mpi4py, unmodified, run on the library over both lanes.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/clients/mpi.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/mpi.sh"

# The one that Debian's mpi4py is for.
readonly PYTHON=/usr/bin/python3

hpcc_passes() {
    need_command hpcc
    write_hpcc_input
    launch hpcc
    expect_hpcc_success
    each_rank_carried 1000 0
}

open_shmem() {
    need_command oshcc
    if [ "${LANEWAY_TEST_SANITIZED:-}" = 1 ]; then
        # The heap's usual address is in ASan's shadow memory.
        export OMPI_MCA_sshmem_base_start_address=0x200000000000
    fi
    launch "$(build oshcc open_shmem)"
    expect_match out '^passed$'
    each_rank_carried 0 100
}

launch_python() {
    "$PYTHON" -c 'import mpi4py' || skip "python3-mpi4py is not installed"
    launch "$PYTHON" -B -m "$@"
}

mpi4py_program() {
    launch_python mpi4py "$CLIENTS/with_mpi4py.py"
    expect_match out '^passed$'
    each_rank_carried 30 1
}

mpi4py_ring() {
    launch_python mpi4py.bench ringtest --size 100000 --loop 50
    expect_match out "^time for 50 loops = .*\($RANKS processes, 100000 bytes\)"
    expect_no_match log 'does not match'
    each_rank_carried 50 0
}

MPI=openmpi
over_each_lane point_to_point '2 4' our_program point_to_point 200 0
over_each_lane collectives '2 4' our_program collectives 25 0
over_each_lane one_sided '2 4' our_program one_sided 1 200
over_each_lane hpcc '2 4' hpcc_passes
over_each_lane netpipe 2 netpipe NPopenmpi
over_each_lane scalapack 4 scalapack
over_each_lane coarray_atomics 4 coarrays atomics 15
over_each_lane coarray_strides 4 coarrays strided_sendget 5
over_each_lane mpi4py '2 4' mpi4py_program
over_each_lane mpi4py_bench '2 4' mpi4py_ring
MPI=oshmem
over_each_lane heap_and_static_data '2 4' open_shmem
finish
