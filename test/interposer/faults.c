/* Which use of which call fails. */
#include "calls.h"
#include "controls.h"
#include "rules.h"

#include <stdlib.h>
#include <string.h>

#define FAULTS_MAX 16

typedef struct fault {
    target_t target;
    unsigned long use;
    bool persists;
    int error;
} fault_t;

static const struct {
    const char *name;
    bool is_setup;
} targets[TARGET_COUNT] = {[TARGET_ANY] = {"any", false},
                           [TARGET_BAD_RKEY] = {"bad_rkey", false},
                           [TARGET_SWALLOW] = {"swallow", false},
#define CALL_TARGET(name, is_setup) [CALL_##name] = {#name, is_setup},
                           INTERPOSED_CALLS(CALL_TARGET)};

static fault_t faults[FAULTS_MAX];
static unsigned fault_count; /* read without the lock, so that no faults cost nothing */
static unsigned long uses[TARGET_COUNT];

static target_t parse_target(const char *name)
{
    for (target_t target = 0; target < TARGET_COUNT; target++) {
        if (strcmp(name, targets[target].name) == 0) {
            return target;
        }
    }
    give_up("no fault can strike '%s'", name);
}

static int parse_error(const char *text)
{
    for (int error = 1; error <= EHWPOISON; error++) {
        const char *name = strerrorname_np(error);

        if (name != NULL && strcmp(name, text) == 0) {
            return error;
        }
    }
    return (int)parse_number(text);
}

static void add_fault(char *text)
{
    const char *name = strsep(&text, ":");
    char *use = strsep(&text, ":");
    fault_t fault = {.target = parse_target(name), .error = text == NULL ? EIO : parse_error(text)};

    if (use == NULL || *use == '\0' || fault_count == FAULTS_MAX) {
        give_up("the fault '%s' has no count, or is one too many", name);
    }
    fault.persists = use[strlen(use) - 1] == '+';
    if (fault.persists) {
        use[strlen(use) - 1] = '\0';
    }
    fault.use = parse_number(use);
    if (fault.use == 0 || fault.error == 0) {
        give_up("the fault '%s' has a count or an errno of 0", name);
    }
    faults[fault_count] = fault;
    __atomic_store_n(&fault_count, fault_count + 1, __ATOMIC_RELAXED);
}

void faults_set(const char *list)
{
    lock();
    __atomic_store_n(&fault_count, 0, __ATOMIC_RELAXED);
    memset(uses, 0, sizeof(uses));
    parse_list(list, add_fault);
    unlock();
}

EXPORT void interposer_inject(const char *list)
{
    controls_load();
    faults_set(list);
}

static int count_use(target_t target)
{
    unsigned long use = ++uses[target];

    for (const fault_t *fault = faults; fault < faults + fault_count; fault++) {
        if (fault->target == target && (fault->persists ? use >= fault->use : use == fault->use)) {
            return fault->error;
        }
    }
    return 0;
}

static bool strikes(target_t target, bool is_setup)
{
    int named, any;

    if (real_depth > 0) {
        return false;
    }
    controls_load();
    if (is_setup) {
        COUNT(setup_calls, 1);
    }
    if (__atomic_load_n(&fault_count, __ATOMIC_RELAXED) == 0) {
        return false;
    }

    lock();
    named = count_use(target);
    any = is_setup ? count_use(TARGET_ANY) : 0;
    unlock();
    if (named == 0 && any == 0) {
        return false;
    }
    COUNT(faults_fired, 1);
    errno = named != 0 ? named : any;
    return true;
}

bool fault_strikes(target_t target)
{
    return strikes(target, targets[target].is_setup);
}

bool named_fault_strikes(target_t target)
{
    return strikes(target, false);
}
