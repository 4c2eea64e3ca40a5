src_libucp_internal_la_SOURCES += \
	src/ucs/config/devices.c \
	src/ucs/config/environment.c \
	src/ucs/config/file_text.c \
	src/ucs/config/files.c \
	src/ucs/config/ignored.c \
	src/ucs/config/ignored.h \
	src/ucs/config/lanes.c \
	src/ucs/config/parse.h \
	src/ucs/config/settings.c \
	src/ucs/config/settings.h \
	src/ucs/config/sources.c \
	src/ucs/config/sources.h \
	src/ucs/config/syntax.c \
	src/ucs/config/syntax.h \
	src/ucs/config/values.c \
	src/ucs/config/words.c \
	src/ucs/config/words.h
