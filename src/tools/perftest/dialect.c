#include "dialect.h"

#include "plan.h"

static tool_read_result_t read_plan(tool_control_t *control, void *plan)
{
    tool_read_result_t result = tool_control_read(control, PERF_FRAME_PLAN);

    if (result != TOOL_READ_DONE) {
        return result;
    }

    bool valid =
        (control->length == PERF_PLAN_SHORT_LENGTH || control->length == PERF_PLAN_HOST_LENGTH ||
         tool_control_check_length(control, sizeof(perf_packed_plan_t))) &&
        perf_plan_unpack((const perf_packed_plan_t *)control->body, control->length, plan);
    return valid ? TOOL_READ_DONE : TOOL_READ_FAILED;
}

const tool_dialect_t perf_dialect = {
    .magic = "LWPT", .version = 1, .command = "perftest", .read_opening = read_plan};
