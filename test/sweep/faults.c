#include "books.h"

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Long enough to cover a whole clean-up. A listener that can never accept would be waited for. */
#define SHORTAGE_TIME (100 * UCS_MSEC)

#define BLOCKS_MAX 4096
#define OWN_FRAMES 6 /* at most, between backtrace() and the library */

typedef struct block {
    uintptr_t hidden_address; /* inverted, so that is_kept_for_good() does not find it here */
    const void *caller;
} block_t;

extern char __executable_start[], __data_start[], _end[];

static _Thread_local bool is_exempt;

static struct {
    pthread_mutex_t lock;
    const void *first_ignored;
    bool is_open;
    const char *step;
    survey_t *survey;
    fault_t *fault;
    unsigned occurrences;
    uint64_t shortage_ends;

    block_t blocks[BLOCKS_MAX];
    unsigned block_count;
    long pages;
    int threads;
    int descriptors_at_start;
} books = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    if (folder == NULL) {
        perror("/proc/self/fd");
        abort();
    }
    while (readdir(folder) != NULL) {
        count++;
    }
    closedir(folder);
    return count;
}

/* Once, and not in every fork. */
static __attribute__((constructor)) void load_unwinder(void)
{
    void *frame;

    backtrace(&frame, 1);
}

void faults_ignore_from(const void *caller)
{
    books.first_ignored = caller;
}

void faults_begin(survey_t *survey, fault_t *fault)
{
    books.survey = survey;
    books.fault = fault;
    books.descriptors_at_start = count_descriptors();
    books.is_open = true;
}

void faults_step(const char *step)
{
    pthread_mutex_lock(&books.lock);
    books.step = step;
    pthread_mutex_unlock(&books.lock);
}

void faults_exempt(bool exempt)
{
    is_exempt = exempt;
}

unsigned long faults_offset_of(const void *address)
{
    return (uintptr_t)address - 1 - (uintptr_t)__executable_start;
}

/* Returns whether it did, which it does for the library's calls during a run. */
static bool lock_books(void)
{
    return books.is_open && !is_exempt && pthread_mutex_lock(&books.lock) == 0;
}

static site_t site_of(const char *call, shortage_t shortage, void *caller)
{
    site_t site = {.step = books.step, .call = call, .callers = {caller}, .shortage = shortage};
    void *frames[OWN_FRAMES + SITE_DEPTH_MAX];
    unsigned count = (unsigned)backtrace(frames, ucs_array_size(frames));
    unsigned first = 0;

    while (first < count && frames[first] != caller) {
        first++;
    }
    for (unsigned i = 0; i < SITE_DEPTH_MAX && first + i < count; i++) {
        if (frames[first + i] == books.first_ignored) {
            break;
        }
        site.callers[i] = frames[first + i];
    }
    return site;
}

static bool is_same_site(const site_t *a, const site_t *b)
{
    return a->step == b->step && a->call == b->call &&
           memcmp(a->callers, b->callers, sizeof(a->callers)) == 0;
}

static void list_site(survey_t *survey, site_t site)
{
    unsigned i = 0;

    while (i < survey->count && !is_same_site(&survey->sites[i], &site)) {
        i++;
    }
    if (i == SITES_MAX) {
        fprintf(stderr, "there are more than %d sites\n", SITES_MAX);
        abort();
    }
    if (i == survey->count) {
        survey->sites[survey->count++] = site;
    }
    survey->sites[i].count++;
}

static bool is_due(fault_t *fault, const char *call, shortage_t shortage, void *caller)
{
    site_t site;

    if (fault->struck) {
        return fault->lasts && shortage == fault->site.shortage &&
               ucs_time_now() < books.shortage_ends;
    }
    if (books.step != fault->site.step || caller != fault->site.callers[0]) {
        return false;
    }
    site = site_of(call, shortage, caller);
    if (!is_same_site(&site, &fault->site) || ++books.occurrences < fault->occurrence) {
        return false;
    }
    fault->struck = true;
    books.shortage_ends = ucs_time_now() + SHORTAGE_TIME;
    return true;
}

bool fault_strikes(const char *call, shortage_t shortage, int error, void *caller)
{
    int saved_errno = errno;
    bool strikes;

    if (!lock_books()) {
        return false;
    }
    if (books.survey != NULL && books.step != NULL) {
        list_site(books.survey, site_of(call, shortage, caller));
    }
    strikes = books.fault != NULL && is_due(books.fault, call, shortage, caller);
    pthread_mutex_unlock(&books.lock);
    errno = strikes ? error : saved_errno;
    return strikes;
}

void *books_add_block(void *block, const void *caller)
{
    if (block != NULL && lock_books()) {
        if (books.block_count == BLOCKS_MAX) {
            fprintf(stderr, "the library holds more than %d blocks\n", BLOCKS_MAX);
            abort();
        }
        books.blocks[books.block_count++] = (block_t){~(uintptr_t)block, caller};
        pthread_mutex_unlock(&books.lock);
    }
    return block;
}

void books_remove_block(const void *block)
{
    if (block == NULL || !lock_books()) {
        return;
    }
    for (unsigned i = 0; i < books.block_count; i++) {
        if (books.blocks[i].hidden_address == ~(uintptr_t)block) {
            books.blocks[i] = books.blocks[--books.block_count];
            break;
        }
    }
    pthread_mutex_unlock(&books.lock);
}

void books_count_mapping(ptrdiff_t length)
{
    long pages = (labs(length) + getpagesize() - 1) / getpagesize();

    if (lock_books()) {
        books.pages += length < 0 ? -pages : pages;
        pthread_mutex_unlock(&books.lock);
    }
}

void books_count_threads(int count)
{
    if (lock_books()) {
        books.threads += count;
        pthread_mutex_unlock(&books.lock);
    }
}

/* A static variable points to it, as to the table of the library's descriptors. */
static __attribute__((no_sanitize("address"))) bool is_kept_for_good(const block_t *block)
{
    const volatile uintptr_t *word =
        (const uintptr_t *)ucs_align_up((uintptr_t)__data_start, sizeof(*word));

    for (; (uintptr_t)(word + 1) <= (uintptr_t)_end; word++) {
        if (*word == ~block->hidden_address) {
            return true;
        }
    }
    return false;
}

static bool report_count(long count, const char *what)
{
    if (count != 0) {
        fprintf(stderr, "leaked %s: %ld\n", what, count);
    }
    return count != 0;
}

bool faults_report_leaks(void)
{
    long blocks = 0;
    bool leaks;

    for (unsigned i = 0; i < books.block_count; i++) {
        if (!is_kept_for_good(&books.blocks[i])) {
            fprintf(stderr, "a block from %#lx is still allocated\n",
                    faults_offset_of(books.blocks[i].caller));
            blocks++;
        }
    }
    leaks = report_count(blocks, "blocks");
    leaks |= report_count(books.pages, "mapped pages");
    leaks |= report_count(books.threads, "threads");
    leaks |= report_count(count_descriptors() - books.descriptors_at_start, "descriptors");
    return leaks;
}
