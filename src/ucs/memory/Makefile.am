# The registration cache, for the modules and its tests.
regcache_sources = src/ucs/memory/regcache.h
