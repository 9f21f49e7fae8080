#include "lines.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

run_length run_length_of(const th_logger_context *context)
{
    return (run_length){.steps = context->total_steps,
                        .steps_per_epoch =
                            context->steps_per_epoch > 0 ? context->steps_per_epoch : 1};
}

bool metrics_are_of(const th_metrics *metrics, const char *group)
{
    return metrics->count > 0 && strncmp(metrics->names[0], group, strlen(group)) == 0;
}

void line_add(text_line *line, const char *format, ...)
{
    size_t room = sizeof line->text - line->length;
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(line->text + line->length, room, format, arguments);
    va_end(arguments);
    if (wanted > 0)
        line->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

void line_add_position(text_line *line, run_length run, int64_t step, int64_t epoch)
{
    line_add(line, "epoch %" PRId64 "/%" PRId64 "  step %" PRId64 "/%" PRId64, epoch + 1,
             run_epochs(run), step, run.steps);
}

static void add_value(text_line *line, double value)
{
    if (isnan(value))
        line_add(line, "nan");
    else if (fabs(value) >= 1e4 && fabs(value) < 1e15)
        line_add(line, "%.0f", value);
    else
        line_add(line, fabs(value) < 1 ? "%.4g" : "%.5g", value);
}

void line_add_metrics(text_line *line, run_length run, const th_metrics *metrics)
{
    line_add_position(line, run, metrics->step, metrics->epoch);
    const char *previous = "";
    for (uint32_t index = 0; index < metrics->count; index++) {
        const char *name = metrics->names[index], *slash = strchr(name, '/');
        if (slash && strncmp(name, previous, slash + 1 - name) != 0)
            line_add(line, "  %.*s:", (int)(slash - name), name);
        line_add(line, "  %s ", slash ? slash + 1 : name);
        add_value(line, metrics->values[index]);
        previous = name;
    }
    line_add(line, "\n");
    line->text[line->length - 1] = '\n'; /* even where the line is full */
}
