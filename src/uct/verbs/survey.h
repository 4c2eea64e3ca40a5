/* Shared by the files that find out about adapters. The data path needs only adapter.h. */
#ifndef UCT_VERBS_SURVEY_H
#define UCT_VERBS_SURVEY_H

#include "choice.h"

#include <uct/base/devices.h>

typedef struct uct_verbs_facts {
    uct_fact_t entries[UCT_FACTS_MAX];
    unsigned count;
} uct_verbs_facts_t;

typedef struct uct_verbs_outcome {
    bool works;
    ucs_reason_t reason; /* the evidence, either way */
} uct_verbs_outcome_t;

/* What holds for the whole process. One query finds it out once. */
typedef struct uct_verbs_process {
    const ucs_settings_t *settings;
    unsigned adapter_count; /* that share the memlock limit */
    bool has_warned;        /* of an adapter that cannot be used */

    bool is_fork_checked;
    bool copies_on_fork;
    int fork_init_error;

    bool is_memlock_checked;
    size_t memlock; /* SIZE_MAX if no limit binds */
    ucs_reason_t memlock_evidence;
} uct_verbs_process_t;

/* What the trials of one adapter showed. Its ports copy what they need. */
typedef struct uct_verbs_survey {
    uct_verbs_process_t *process;
    uct_verbs_adapter_t *adapter;
    struct ibv_device *device;
    const char *name;
    uct_verbs_facts_t facts;
    uct_verbs_outcome_t srq;
    uct_verbs_outcome_t rc;
    uct_verbs_outcome_t ud;
    unsigned rc_inline;
    unsigned ud_inline;
} uct_verbs_survey_t;

/* A source, with what only its devices need. */
typedef struct uct_verbs_source_record {
    uct_verbs_source_t source;
    unsigned interface_index;
    unsigned prefix_length;
    bool is_last_resort;
} uct_verbs_source_record_t;

/* A port, with all that its devices point to. It lasts as long as the adapter. */
typedef struct uct_verbs_port_record {
    uct_verbs_port_t port;
    struct uct_verbs_port_record *next;
    char name[UCT_DEVICE_NAME_MAX];
    uint32_t megabits;
    uct_verbs_source_record_t sources[UCT_VERBS_SOURCES_MAX];
    unsigned source_count;
    uct_verbs_facts_t facts;
} uct_verbs_port_record_t;

/* facts.c */

void uct_verbs_note(uct_verbs_facts_t *facts, const char *name, const char *value,
                    const char *evidence_format, ...) __attribute__((format(printf, 4, 5)));
void uct_verbs_note_number(uct_verbs_facts_t *facts, const char *name, size_t value,
                           const char *evidence_format, ...) __attribute__((format(printf, 4, 5)));

/** Notes that the device advertised @a name and then failed @a call with @a error. Logs it too. */
void uct_verbs_note_refusal(uct_verbs_survey_t *survey, const char *name, const char *call,
                            int error);

/** Logs that an adapter or port is lost. They often fail alike, so only the first is a warning. */
void uct_verbs_report_loss(uct_verbs_process_t *process, const char *name, const ucs_reason_t *why);

/* adapter.c */

/** Returns NULL when out of memory. The caller holds the one reference. */
uct_verbs_adapter_t *uct_verbs_adapter_create(void);
void uct_verbs_adapter_put(uct_verbs_adapter_t *adapter);

/** Returns a zeroed record that the adapter owns, or NULL when out of memory. */
uct_verbs_port_record_t *uct_verbs_adapter_add_port(uct_verbs_adapter_t *adapter);

/** Returns false and says why on failure. */
bool uct_verbs_adapter_open(uct_verbs_survey_t *survey, ucs_reason_t *why);
void uct_verbs_adapter_close(uct_verbs_adapter_t *adapter);

/* memory_trials.c */

/** Must come before any adapter is opened. */
void uct_verbs_check_fork(uct_verbs_process_t *process);

/** Also makes the adapter's cache. Returns false and says why if nothing can be registered. */
bool uct_verbs_try_memory(uct_verbs_survey_t *survey, ucs_reason_t *why);

/* queue_trials.c */

/** Returns false and says why if the adapter has no room for any queue. */
bool uct_verbs_try_queues(uct_verbs_survey_t *survey, ucs_reason_t *why);

/* mlx5.c */

void uct_verbs_try_mlx5(uct_verbs_survey_t *survey);

/* port.c */

/** Fills @a record, whose name and number are set. Returns false and says why if it is unusable. */
bool uct_verbs_read_port(const uct_verbs_survey_t *survey, uct_verbs_port_record_t *record,
                         ucs_reason_t *why);

/* sources.c */

/** Returns false and says why if the port has no address to use. */
bool uct_verbs_find_sources(const uct_verbs_survey_t *survey, uct_verbs_port_record_t *record,
                            int table_length, ucs_reason_t *why);

#endif
