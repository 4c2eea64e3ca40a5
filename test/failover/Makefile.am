# Failover and rails on real links. The measures are run only by contrib/bench/failover.sh.

if HAVE_GTEST
check_PROGRAMS += test/failover/failover_test test/failover/measures test/failover/rails_test
TESTS += test/failover/run.sh test/failover/rails_test
endif
EXTRA_DIST += test/failover/run.sh
failover_sources = test/failover/report.h test/failover/scene.cc test/failover/scene.h

test_failover_failover_test_SOURCES = $(failover_sources) \
	test/failover/absent_peers.cc \
	test/failover/soak.cc \
	test/failover/triggers.cc \
	test/failover/verdicts.cc
test_failover_failover_test_CPPFLAGS = $(suite_cppflags)
test_failover_failover_test_LDADD = $(suite_libraries)
test_failover_failover_test_LDFLAGS = -no-install

test_failover_measures_SOURCES = $(failover_sources) test/failover/measures.cc
test_failover_measures_CPPFLAGS = $(suite_cppflags)
test_failover_measures_LDADD = $(suite_libraries)
test_failover_measures_LDFLAGS = -no-install

test_failover_rails_test_SOURCES = test/failover/rails.cc
test_failover_rails_test_CPPFLAGS = $(suite_cppflags)
test_failover_rails_test_LDADD = $(suite_libraries)
test_failover_rails_test_LDFLAGS = -no-install
