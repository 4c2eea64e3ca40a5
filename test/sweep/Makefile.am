# Each allocation and system call of the library, made to fail in turn.

check_PROGRAMS += test/sweep/sweep_test
TESTS += test/sweep/sweep_test

test_sweep_sweep_test_SOURCES = \
	test/sweep/books.h \
	test/sweep/faults.c test/sweep/faults.h \
	test/sweep/main.c \
	test/sweep/operations.c test/sweep/operations.h \
	test/sweep/scenario.c test/sweep/scenario.h \
	test/sweep/traffic.c test/sweep/traffic.h \
	test/sweep/wrappers.c
test_sweep_sweep_test_LDADD = src/libucp_internal.la
test_sweep_sweep_test_LDFLAGS = \
	-Wl,--wrap=accept4,--wrap=access,--wrap=aligned_alloc,--wrap=bind,--wrap=calloc \
	-Wl,--wrap=connect,--wrap=epoll_create1,--wrap=epoll_ctl,--wrap=epoll_wait \
	-Wl,--wrap=eventfd,--wrap=fcntl,--wrap=free,--wrap=freeifaddrs,--wrap=fstat \
	-Wl,--wrap=ftruncate,--wrap=getifaddrs,--wrap=getpeername,--wrap=getrandom,--wrap=getrlimit \
	-Wl,--wrap=getsockname,--wrap=getsockopt,--wrap=glob,--wrap=ioctl,--wrap=listen \
	-Wl,--wrap=madvise,--wrap=malloc,--wrap=memfd_create,--wrap=mmap,--wrap=munmap \
	-Wl,--wrap=open,--wrap=poll,--wrap=ppoll,--wrap=process_vm_readv,--wrap=pthread_create \
	-Wl,--wrap=pthread_join,--wrap=read,--wrap=realloc,--wrap=recv,--wrap=recvmsg \
	-Wl,--wrap=send,--wrap=sendmsg,--wrap=sendto,--wrap=setsockopt,--wrap=shutdown \
	-Wl,--wrap=socket,--wrap=stat,--wrap=strdup,--wrap=syscall,--wrap=ucs_buffer_get \
	-Wl,--wrap=ucs_id_table_add,--wrap=vasprintf \
	-Wl,--wrap=ucs_network_stack_id
