# The verbs interposer. interposer.h describes it.

EXTRA_DIST += test/interposer/interposer.h
