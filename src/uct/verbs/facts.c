/* Writing down what was found out, for `laneway info` and the log. */
#include "survey.h"

#include <ucs/debug/log.h>

#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 4, 0))) static void add_fact(uct_verbs_facts_t *facts,
                                                           const char *name, const char *value,
                                                           const char *format, va_list args)
{
    uct_fact_t *fact;

    if (facts->count == UCT_FACTS_MAX) {
        return;
    }
    fact = &facts->entries[facts->count++];
    vsnprintf(fact->evidence, sizeof(fact->evidence), format, args);
    snprintf(fact->name, sizeof(fact->name), "%s", name);
    snprintf(fact->value, sizeof(fact->value), "%s", value);
}

void uct_verbs_note(uct_verbs_facts_t *facts, const char *name, const char *value,
                    const char *evidence_format, ...)
{
    va_list args;

    va_start(args, evidence_format);
    add_fact(facts, name, value, evidence_format, args);
    va_end(args);
}

void uct_verbs_note_number(uct_verbs_facts_t *facts, const char *name, size_t value,
                           const char *evidence_format, ...)
{
    char text[24];
    va_list args;

    snprintf(text, sizeof(text), "%zu", value);
    va_start(args, evidence_format);
    add_fact(facts, name, text, evidence_format, args);
    va_end(args);
}

void uct_verbs_note_refusal(uct_verbs_survey_t *survey, const char *name, const char *call,
                            int error)
{
    char hint[UCS_REASON_MAX];
    ucs_reason_t evidence;

    uct_verbs_limit_hint(error, hint, sizeof(hint));
    ucs_reason_format(&evidence, "advertised but refused: %s: %s%s", call, strerror(error), hint);
    uct_verbs_note(&survey->facts, name, "no", "%s", evidence.text);
    ucs_info("%s: %s is %s", survey->name, name, evidence.text);
}

void uct_verbs_report_loss(uct_verbs_process_t *process, const char *name, const ucs_reason_t *why)
{
    ucs_log(process->has_warned ? UCS_LOG_LEVEL_INFO : UCS_LOG_LEVEL_WARN, "%s cannot be used: %s",
            name, why->text);
    process->has_warned = true;
}
