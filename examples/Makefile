# Builds the examples against an installed Laneway, which pkg-config must be able to find.

PROGRAMS = tags rma server client

CFLAGS = -O2 -Wall -Wextra
CPPFLAGS = $(shell pkg-config --cflags laneway)
LDLIBS = $(shell pkg-config --libs laneway)

all: $(PROGRAMS)

$(PROGRAMS): common.o
tags rma: pair.o
$(PROGRAMS:=.o) common.o pair.o: common.h pair.h

clean:
	rm -f $(PROGRAMS) *.o

.PHONY: all clean
