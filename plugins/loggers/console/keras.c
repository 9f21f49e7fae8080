#include "keras.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *ours;
    const char *theirs;
} validation[] = {{"eval/loss", "val_loss"}, {"eval/accuracy", "val_categorical_accuracy"}};

keras_lines keras_begin(const th_logger_context *context, double now)
{
    return (keras_lines){.run = run_length_of(context),
                         .step = context->first_step,
                         .told_step = context->first_step,
                         .began_at = now,
                         .worked_at = now};
}

static void enter_epoch(keras_lines *state, int64_t epoch, text_line *out)
{
    if (state->headed == epoch + 1)
        return;
    state->headed = epoch + 1;
    state->began_at = state->worked_at;
    state->samples = state->loss_sum = state->accuracy_sum = 0;
    line_add(out, "Epoch %" PRId64 "/%" PRId64 "\n", state->headed, run_epochs(state->run));
}

/* Never with an exponent, where the usual pattern [0-9.]+ would read 1.2e-04 as 1.2. */
static void add_figure(text_line *out, const char *name, double figure)
{
    line_add(out, " - %s: %.4f", name, isnan(figure) ? NAN : figure);
}

static void add_training(keras_lines *state, text_line *out)
{
    int64_t steps = state->run.steps_per_epoch;
    line_add(out, "%" PRId64 "/%" PRId64 " - %.0fs", (state->step - 1) % steps + 1, steps,
             state->worked_at - state->began_at);
    if (state->samples > 0)
        add_figure(out, "loss", state->loss_sum / state->samples);
    if (state->samples > 0 && !isnan(state->accuracy_sum))
        add_figure(out, "categorical_accuracy", state->accuracy_sum / state->samples);
    state->told_step = state->step;
}

void keras_end(keras_lines *state, text_line *out)
{
    if (state->told_step == state->step)
        return;
    add_training(state, out);
    line_add(out, "\n");
}

void keras_progress(keras_lines *state, const th_progress *progress, double now, text_line *out)
{
    if (state->headed != progress->epoch + 1)
        keras_end(state, out);
    enter_epoch(state, progress->epoch, out);
    state->step = progress->step;
    state->worked_at = now;
    state->samples += (double)progress->samples;
    state->loss_sum += progress->loss * (double)progress->samples;
    state->accuracy_sum += progress->accuracy * (double)progress->samples;
}

/* Unlike its own sums, they include the steps before a resume. */
static void take_epoch_means(keras_lines *state, const th_metrics *metrics)
{
    for (uint32_t index = 0; index < metrics->count; index++)
        if (strcmp(metrics->names[index], "train/epoch_loss") == 0)
            state->loss_sum = metrics->values[index] * state->samples;
        else if (strcmp(metrics->names[index], "train/epoch_accuracy") == 0)
            state->accuracy_sum = metrics->values[index] * state->samples;
}

void keras_metrics(keras_lines *state, const th_metrics *metrics, double now, text_line *out)
{
    take_epoch_means(state, metrics);
    if (!metrics_are_of(metrics, "eval/"))
        return;
    enter_epoch(state, metrics->epoch, out);
    state->step = metrics->step;
    state->worked_at = now;
    add_training(state, out);
    for (size_t row = 0; row < TH_COUNT(validation); row++)
        for (uint32_t index = 0; index < metrics->count; index++)
            if (strcmp(metrics->names[index], validation[row].ours) == 0)
                add_figure(out, validation[row].theirs, metrics->values[index]);
    line_add(out, "\n");
}
