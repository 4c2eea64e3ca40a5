#!/bin/bash
# Usage: cases.sh laneway|ucx REGEX CLIENT...
#
# The cases of contrib/clients.sh, which installs each CLIENT in $LANEWAY_TEST_BUILDDIR/CLIENT.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/lib.sh"
# shellcheck source=test/clients/carried.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/carried.sh"

readonly LIBRARY=$1 ONLY=$2 PROGRAMS=$LANEWAY_TEST_SRCDIR/contrib/clients
shift 2

export PYTHONDONTWRITEBYTECODE=1 PYTHONNOUSERSITE=1 UCX_NET_DEVICES=lo UCXPY_IFNAME=lo
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# Ranks may outnumber the CPUs.
export OMPI_MCA_mpi_yield_when_idle=1 MPIR_CVAR_ENABLE_HEAVY_YIELD=1

# A case sees the client's folder in $home, and the lane in $lane.
home=
lane=

# launch COMMAND [ARGUMENT...]: leaves stdout in the file "out", and stderr in "log".
launch() {
    local front=(env "LANEWAY_TLS=self,$lane" "${LANEWAY_RUN[@]}" --report --)

    if [ "$LIBRARY" = ucx ]; then
        # What `laneway run` would set. UCX needs TCP for listeners and for error handling, and
        # the verbs module of NIXL's copy may crash at exit.
        front=(env "UCX_TLS=self,$lane,tcp" UCX_MODULES=cma
            OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any
            "OMPI_MCA_osc=ucx,sm" OMPI_MCA_osc_ucx_priority=101
            MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ucx)
    fi
    TMPDIR=$PWD timeout --kill-after=5 600 "${front[@]}" "$@" >out 2>log ||
        fail "$1 exited with $?:"$'\n'"$(tail -n 40 out log)"
    # A report may follow another rank's unfinished line.
    sed -Ei 's/(.)(laneway\[)/\1\n\2/' log
}

# carried PROCESSES MESSAGES RMA_OPERATIONS: so many processes each sent at least so much.
carried() {
    [ "$LIBRARY" = ucx ] || expect_carried log "$lane/.*" "$2" "$3" "$1"
}

# mpi RANKS PROGRAM [ARGUMENT...]
mpi() {
    if [ "${home##*/}" = openmpi ]; then
        launch "$home/bin/mpirun" --oversubscribe --bind-to none -n "$@"
    else
        launch "$home/bin/mpirun" -iface lo -n "$@"
    fi
    expect_no_match log '^laneway\[.*\] (warning|error): '
}

# compile WRAPPER NAME: conda's wrappers would call a compiler that is not installed.
compile() {
    OMPI_CC=cc OSHMEM_CC=cc MPICH_CC=cc "$home/bin/$1" -O1 -Wl,-rpath,"$home/lib" -o "$2" \
        "$LANEWAY_TEST_SRCDIR/test/clients/$2.c"
}

# mpi_program RANKS MESSAGES RMA_OPERATIONS NAME [LAUNCHER_OPTION...]
mpi_program() {
    compile mpicc "$4"
    mpi "$1" "${@:5}" "./$4"
    expect_match out '^passed$'
    carried "$1" "$2" "$3"
}

# open_shmem PES
open_shmem() {
    compile oshcc open_shmem
    launch "$home/bin/oshrun" --oversubscribe --bind-to none -n "$1" ./open_shmem
    expect_match out '^passed$'
    carried "$1" 0 25
}

# mpi4py_suite RANKS MESSAGES RMA_OPERATIONS MODULE...
mpi4py_suite() {
    mpi "$1" "$home/bin/python" "$home/test/main.py" --no-builddir "${@:4}"
    expect_equal "$(grep -Eo 'Ran [1-9][0-9]* tests' log | wc -l)" "$1"
    carried "$1" "$2" "$3"
}

nixl_agents() {
    launch "$home/bin/python" "$PROGRAMS/nixl_agents.py" "$1"
    expect_match out '^nixl_agents: ok$'
    carried 2 200 1000
}

nixl_example() {
    local packages=$home/lib/python3.12/site-packages
    local libraries=$packages/.nixl_cu12.mesonpy.libs

    LD_LIBRARY_PATH=$libraries:$packages/nixl_cu12.libs NIXL_PLUGIN_DIR=$libraries/plugins \
        launch "$packages/nixl_cu12.scripts/nixl_example"
    expect_match out 'Test done'
    carried 1 1 1
}

ucxx_peers() {
    launch "$home/bin/python" "$PROGRAMS/ucxx_peers.py" "$1"
    expect_match out '^ucxx_peers: ok$'
    carried 2 100 0
}

# ucxx_benchmark BACKEND MODE [ARGUMENT...]
ucxx_benchmark() {
    launch "$home/bin/python" -m ucxx.benchmarks.send_recv --backend "$1" --progress-mode "$2" \
        --n-bytes 1000000 --n-iter 50 --no-detailed-report "${@:3}"
    expect_match out '^Bandwidth \(median\)'
    carried 2 50 0
}

# try NAME COMMAND [ARGUMENT...]
try() {
    local name=${home##*/}/$lane/$1
    if [[ $name =~ $ONLY ]]; then
        run_case "$name" "${@:2}"
    fi
}

mpi_cases() {
    local ranks
    for ranks in 2 4; do
        try "$ranks/point_to_point" mpi_program "$ranks" 200 0 point_to_point
        try "$ranks/collectives" mpi_program "$ranks" 10 0 collectives
        # MPICH does most of this one with active messages.
        try "$ranks/one_sided" mpi_program "$ranks" 1 4 one_sided
        try "$ranks/mpi4py_p2p" mpi4py_suite "$ranks" 100 0 test_p2p_{buf,buf_matched,obj} \
            test_{msgzero,request,threads,util_pkl5}
        try "$ranks/mpi4py_collectives" mpi4py_suite "$ranks" 100 0 test_cco_{buf,nb_buf,obj}
        try "$ranks/mpi4py_one_sided" mpi4py_suite "$ranks" 10 100 test_{rma,rma_nb,win}
    done
}

openmpi_cases() {
    local ranks
    mpi_cases
    for ranks in 2 4; do
        try "$ranks/ucc_collectives" mpi_program "$ranks" 10 0 collectives \
            --mca coll_ucc_enable 1 --mca coll_ucc_priority 100
        try "$ranks/open_shmem" open_shmem "$ranks"
    done
}

mpich_cases() {
    mpi_cases
}

nixl_cases() {
    local mode
    for mode in caller thread pool; do
        try "agents/$mode" nixl_agents "$mode"
    done
    try example nixl_example
}

ucxx_cases() {
    local mode
    for mode in blocking polling thread thread-polling; do
        try "peers/$mode" ucxx_peers "$mode"
        try "benchmark/async/$mode" ucxx_benchmark ucxx-async "$mode"
        try "benchmark/core/$mode" ucxx_benchmark ucxx-core "$mode"
    done
    try benchmark/multi ucxx_benchmark ucxx-async thread --n-buffers 4
}

for client in "$@"; do
    home=$LANEWAY_TEST_BUILDDIR/$client
    for lane in shm tcp; do
        "${client}_cases"
    done
done
finish
