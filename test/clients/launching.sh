#!/bin/bash
# `laneway run` around real launchers: whose choice wins, other hosts, and when --report warns.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/clients/mpi.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/mpi.sh"

readonly NOTHING='warning: nothing went through Laneway'
readonly REPORT=("${LANEWAY_RUN[@]}" --report --)

prepare() {
    local -n words=launcher_$1
    need_command "mpicc.$1"
    launcher=("${words[@]}" -n 2)
    program=$(build "mpicc.$1" collectives)
}

# The program passed without the library, and each rank said so once.
expect_bypassed() {
    expect_match out '^passed$'
    expect_equal "$(grep -c "$NOTHING" log)" 2
    expect_no_match log 'carried [1-9]'
}

# launcher_option_wins MPI OPTION...: a script hides the options from the tool.
launcher_option_wins() {
    prepare "$1"
    succeeds "${REPORT[@]}" sh -c "${launcher[*]} ${*:2} \"\$0\"" "$program"
    expect_bypassed
    succeeds "${launcher[@]}" "${@:2}" "${REPORT[@]}" "$program"
    expect_bypassed
}

# variable_wins MPI NAME=VALUE
variable_wins() {
    prepare "$1"
    succeeds env "$2" "${REPORT[@]}" "${launcher[@]}" "$program"
    expect_bypassed
}

file_in_home_wins() {
    prepare openmpi
    mkdir .openmpi
    echo 'pml = ob1' >.openmpi/mca-params.conf
    HOME=$PWD succeeds "${REPORT[@]}" "${launcher[@]}" "$program"
    expect_bypassed
}

tune_file_wins() {
    prepare openmpi
    echo '--mca pml ob1 -x MINE=kept' >mine.conf
    # shellcheck disable=SC2016 # For the rank's shell.
    succeeds "${REPORT[@]}" "${launcher[@]}" --tune mine.conf sh -c 'echo "$MINE"; "$0"' "$program"
    expect_bypassed
    expect_match out '^kept$'
}

# With ob1 to fall back on, the list of transports decides whether UCX is chosen.
synonyms_win() {
    local name
    prepare openmpi
    launcher+=(--mca pml ^cm)
    succeeds "${REPORT[@]}" "${launcher[@]}" "$program"
    expect_carried log shm/memory 25 0
    for name in pml_ucx_tls osc_ucx_tls opal_common_ucx_tls; do
        succeeds "${REPORT[@]}" sh -c "${launcher[*]} --mca $name none \"\$0\"" "$program"
        expect_bypassed
    done
}

ranks_are_no_mpi_program() {
    prepare "$1"
    succeeds "${REPORT[@]}" "${launcher[@]}" true
    expect_equal "$(grep -c "$NOTHING" log)" 1
}

# Neither the shells and tools around the program, nor a second `laneway run`, add a line.
only_ranks_report() {
    prepare "$1"
    # shellcheck disable=SC2016 # For the inner shells.
    succeeds "${REPORT[@]}" bash -c 'date; "$@"; date' bash "${launcher[@]}" \
        "${REPORT[@]}" bash -c 'date; "$0"; date' "$program"
    expect_carried log shm/memory 25 0
    expect_no_match log warning
}

# Makes the hosts $near and $far, and ./ssh, which like the real one passes no variable on.
make_two_hosts() {
    new_host near
    new_host far
    link_hosts "$near" "$far" link0
    add_address "$near" link0 10.1.0.1/24
    add_address "$far" link0 10.1.0.2/24
    cat >ssh <<END
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
exec env -i PATH=${PATH@Q} HOME=${HOME@Q} TMPDIR=${PWD@Q} ASAN_OPTIONS=detect_leaks=0 \\
    nsenter --target $far --net unshare --uts sh -c "hostname far && \${*:2}"
END
    chmod +x ssh
    unset UCX_NET_DEVICES
}

# across_hosts MPI HOST,HOST [OPTION...]
across_hosts() {
    local near far options
    prepare "$1"
    make_two_hosts
    case $1 in
    openmpi) options=(--mca plm_rsh_agent "$PWD/ssh" --bind-to none -x PATH -H "$2") ;;
    mpich) options=(-launcher ssh -launcher-exec "$PWD/ssh" -iface link0 -hosts "$2") ;;
    esac
    LANEWAY_TLS=self,tcp succeeds nsenter --target "$near" --net \
        "${REPORT[@]}" "mpirun.$1" "${options[@]}" "${@:3}" -n 2 "$program"
    expect_match out '^passed$'
}

on_two_hosts() {
    across_hosts "$1" 10.1.0.1,10.1.0.2
    expect_carried log tcp/link0 25 0
    expect_no_match log 'laneway.* warning'
}

# Shared memory would be chosen there, had the setting not travelled.
only_on_another_host() {
    across_hosts "$1" 10.1.0.2,10.1.0.2
    expect_carried log 'tcp/.*' 25 0
    expect_no_match log 'laneway.* warning'
}

bypassed_on_another_host() {
    across_hosts openmpi 10.1.0.2,10.1.0.2 --mca pml ob1
    expect_bypassed
}

run_case openmpi_option_wins launcher_option_wins openmpi --mca pml ob1
run_case openmpi_variable_wins variable_wins openmpi OMPI_MCA_pml=ob1
run_case openmpi_file_in_home_wins file_in_home_wins
run_case openmpi_tune_file_wins tune_file_wins
run_case openmpi_synonyms_win synonyms_win
run_case openmpi_bypassed_on_another_host bypassed_on_another_host
for mpi in openmpi mpich; do
    for name in ranks_are_no_mpi_program only_ranks_report on_two_hosts only_on_another_host; do
        run_case "${mpi}_$name" "$name" "$mpi"
    done
done
finish
