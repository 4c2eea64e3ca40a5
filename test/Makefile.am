# Every test runs through run-isolated.sh, in a network namespace of its own.
LOG_COMPILER = $(top_srcdir)/test/run-isolated.sh

EXTRA_DIST += test/run-isolated.sh test/lib.sh

include test/abi/Makefile.am
include test/unit/Makefile.am
include test/tools/Makefile.am
