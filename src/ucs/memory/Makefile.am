# The registration cache, for the modules and its tests.
regcache_sources = \
	src/ucs/memory/change_log.h \
	src/ucs/memory/mappings.c \
	src/ucs/memory/mappings.h \
	src/ucs/memory/monitor.c \
	src/ucs/memory/monitor.h \
	src/ucs/memory/ranges.c \
	src/ucs/memory/ranges.h \
	src/ucs/memory/regcache.c \
	src/ucs/memory/regcache.h \
	src/ucs/memory/userfault.c \
	src/ucs/memory/userfault.h
