#!/bin/bash
# The system's MPICH, unmodified, runs on the library over both lanes.
# shellcheck source=test/clients/mpi.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/mpi.sh"

MPI=mpich
over_each_lane point_to_point '2 4' our_program point_to_point 200 0
over_each_lane collectives '2 4' our_program collectives 25 0
over_each_lane one_sided '2 4' our_program one_sided 60 2
over_each_lane netpipe 2 netpipe NPmpich2
over_each_lane scalapack '2 4' scalapack
# MPICH does its atomics as active messages.
over_each_lane coarray_atomics 4 coarrays atomics 0
over_each_lane coarray_get 2 coarrays get_with_offset_1d 1
finish
