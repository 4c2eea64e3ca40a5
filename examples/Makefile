# Builds the examples against an installed Laneway, which pkg-config must be able to find.

PROGRAMS = tags rma server client

CFLAGS = -O2 -Wall -Wextra
CPPFLAGS = $(shell pkg-config --cflags laneway)
LDLIBS = $(shell pkg-config --libs laneway)

NVCC := $(shell command -v nvcc)
NVCCFLAGS = -O2 -arch=sm_75

all: $(PROGRAMS) $(if $(NVCC),gpu)

$(PROGRAMS): common.o
tags rma: pair.o
$(PROGRAMS:=.o) common.o pair.o: common.h pair.h

# nvcc takes the linker's options in a form of its own.
comma = ,
gpu: gpu.cu common.o pair.o
	$(NVCC) $(NVCCFLAGS) $(CPPFLAGS) -o $@ $^ $(subst -Wl$(comma),-Xlinker ,$(LDLIBS))

clean:
	rm -f $(PROGRAMS) gpu *.o

.PHONY: all clean
