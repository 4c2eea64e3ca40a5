/*
 * The library's calls that can fail, intercepted at link time. They are counted by their place,
 * fail on demand, and keep the books on memory, mappings and threads. Any thread may make them.
 */
#ifndef TEST_SWEEP_FAULTS_H
#define TEST_SWEEP_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>

#define SITE_DEPTH_MAX 12
#define SITES_MAX      8192

/* What a lasting fault takes away. */
typedef enum shortage {
    SHORTAGE_NONE,
    SHORTAGE_MEMORY,
    SHORTAGE_DESCRIPTORS
} shortage_t;

/* A call, as reached through certain callers during one step. It is the same in every fork. */
typedef struct site {
    const char *step;
    const char *call;
    void *callers[SITE_DEPTH_MAX];
    shortage_t shortage;
    unsigned count;
} site_t;

typedef struct survey {
    unsigned count;
    site_t sites[SITES_MAX];
} survey_t;

typedef struct fault {
    site_t site;
    unsigned occurrence; /* from 1 */
    bool lasts;          /* every call with the same shortage then fails too, for a while */
    atomic_bool struck;
} fault_t;

/** Starts the books. Lists every site in @a survey, and inflicts @a fault. Either may be NULL. */
void faults_begin(survey_t *survey, fault_t *fault);

/** Sites leave out @a caller and those above it, which differ from run to run. */
void faults_ignore_from(const void *caller);

/** Names what the scenario does from now on. Calls in a NULL step are not listed. */
void faults_step(const char *step);

/** While @a exempt, this thread's calls are the test's own. */
void faults_exempt(bool exempt);

/** Prints whatever is still held since faults_begin(), and returns whether there is any. */
bool faults_report_leaks(void);

/** Where @a address is in the program's file, for addr2line. */
unsigned long faults_offset_of(const void *address);

#endif
