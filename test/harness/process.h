// What the kernel says about a process on this host, and what it allows this one.
#ifndef TEST_HARNESS_PROCESS_H
#define TEST_HARNESS_PROCESS_H

#include "rank.h"

#include <sys/resource.h>
#include <sys/types.h>

// Both ranks call this.
pid_t other_pid(Rank &rank);

// The numbers that name the entries of a folder, such as /proc/self/task.
std::vector<int> numbered_entries(const std::string &folder);
std::vector<int> open_descriptors();

// The text after "FIELD:" in FOLDER/status, where the folder is a process or a thread in /proc.
std::string status_field(const std::string &folder, const std::string &field);

// Whether every thread of the process has stopped.
bool is_stopped(pid_t pid);
void stop(pid_t pid);

size_t peak_resident_bytes();
size_t heap_bytes();
Clock::duration processor_time();

// RLIM_INFINITY lifts the limit as far as it goes.
void limit_descriptors(rlim_t count);

// These skip the case if the kernel refuses. Only this process sees the mount.
void need_ipv6();
void mount_privately(const char *type, const char *path, unsigned long flags = 0,
                     const char *options = nullptr);

#endif
