/* The steps of a run, and what follows each: metrics, an evaluation, a checkpoint. */
#include "base/status.h"
#include "base/stop.h"
#include "checkpoint/heartbeat.h"
#include "plugin/defaults.h"
#include "train/evaluate.h"
#include "train/replicas.h"
#include "train/trainer.h"

#include <internal/clock.h>
#include <inttypes.h>

static int64_t epoch_of(const trainer *run, int64_t step)
{
    return (step - 1) / run->job.train.pace.epoch_batches;
}

static th_schedule_context schedule_context(trainer *run)
{
    const run_config *config = &run->job.config;
    return (th_schedule_context){.size = sizeof(th_schedule_context),
                                 .options = &config->schedule.options->reader,
                                 .base_rate = options_real(config->optimizer.options, "lr"),
                                 .total_steps = run->total_steps,
                                 .warmup_steps =
                                     options_integer(config->schedule.options, "warmup"),
                                 .state = run->beginning.position.schedule};
}

static double next_rate(trainer *run)
{
    const th_schedule_context context = schedule_context(run);
    int64_t step = run->beginning.position.step;
    double rate = run->job.config.schedule.plugin->schedule.rate(&context, step);
    return step < context.warmup_steps ? rate * (double)step / (double)context.warmup_steps : rate;
}

static double next_momentum(trainer *run)
{
    const th_schedule_context context = schedule_context(run);
    return engine_cycles_momentum(&run->job.engine)
               ? run->job.config.schedule.plugin->schedule.momentum(&context,
                                                                    run->beginning.position.step)
               : 0;
}

/* The task's metrics for the step and for the epoch, and the host's. */
#define MOST_COLUMNS (2 * MOST_METRICS + 5)

typedef struct row {
    uint32_t count;
    char names[MOST_COLUMNS][METRIC_NAME_BYTES];
    double values[MOST_COLUMNS];
} row;

static void row_add(row *columns, const char *prefix, const char *name, double figure)
{
    snprintf(columns->names[columns->count], sizeof *columns->names, "%s%s", prefix, name);
    columns->values[columns->count++] = figure;
}

static void row_log(trainer *run, int64_t step, const row *columns)
{
    const char *names[MOST_COLUMNS];
    for (uint32_t i = 0; i < columns->count; i++)
        names[i] = columns->names[i];
    fanout_metrics(&run->loggers, &(th_metrics){sizeof(th_metrics), columns->count, step,
                                                epoch_of(run, step), names, columns->values});
}

static const objective *training(const trainer *run)
{
    return engine_objective(&run->job.engine, TH_PROGRAM_TRAIN);
}

static void add_measures(row *columns, const char *prefix, const objective *of,
                         const double *totals)
{
    for (size_t i = 0; i < of->metrics.count; i++)
        row_add(columns, prefix, metric_name(&of->metrics.items[i]),
                objective_measure(of, i, totals));
}

static bool ends_epoch(const trainer *run, int64_t step)
{
    return step % run->job.train.pace.epoch_batches == 0 || step == run->total_steps;
}

static bool row_is_due(const trainer *run, int64_t step)
{
    const pace *speed = &run->job.train.pace;
    return ends_epoch(run, step) || step % speed->epoch_batches == 1 ||
           quantity_is_due(options_quantity(run->job.config.run, "log_every"), speed, step);
}

static void log_row(trainer *run, const open_step *done)
{
    position *at = &run->beginning.position;
    const timing_window *window = &run->timing.window;
    row columns = {0};
    add_measures(&columns, TRAIN_PREFIX, training(run), done->totals);
    row_add(&columns, TRAIN_PREFIX, "lr", done->rate);
    row_add(&columns, TRAIN_PREFIX, "samples_per_second",
            (double)window->samples / window->seconds);
    const th_shape *input = &run->job.train.inputs[0];
    if (input->type == TH_INT64 && input->rank == 1)
        row_add(&columns, TRAIN_PREFIX, "tokens_per_second",
                (double)(window->samples * input->dims[0]) / window->seconds);
    row_add(&columns, TRAIN_PREFIX, "data_wait_ms", 1000 * window->waiting / (double)window->steps);
    row_add(&columns, TRAIN_PREFIX, "grad_norm", done->has_norm ? done->norm : NAN);
    if (ends_epoch(run, done->number) && at->epoch.totals[SUM_SAMPLES] > 0)
        add_measures(&columns, TRAIN_PREFIX "epoch_", training(run), at->epoch.totals);
    run->timing.window = (timing_window){0};
    for (uint32_t i = 0; i < columns.count; i++)
        json_object_set_new(at->metrics, columns.names[i], json_number_or_null(columns.values[i]));
    row_log(run, done->number, &columns);
}

static void add_to_epoch(trainer *run, const open_step *done)
{
    epoch_sums *so_far = &run->beginning.position.epoch;
    if (epoch_of(run, done->number) != so_far->number)
        *so_far = (epoch_sums){.number = epoch_of(run, done->number)};
    for (int64_t i = training(run)->totals; i-- > 0;)
        so_far->totals[i] += done->totals[i];
}

static void log_step(trainer *run, const open_step *done)
{
    const objective *described = training(run);
    timing *times = &run->timing;
    const double loss = objective_measure(described, METRIC_LOSS, done->totals);
    const int headline = objective_find_metric(described, TRAIN_PREFIX HEADLINE_METRIC);
    const double seconds_left = (double)(run->total_steps - done->number) * times->smooth_seconds;
    fanout_progress(
        &run->loggers,
        &(th_progress){
            .size = sizeof(th_progress),
            .step = done->number,
            .epoch = epoch_of(run, done->number),
            .loss = loss,
            .accuracy =
                headline < 0 ? NAN : objective_measure(described, (size_t)headline, done->totals),
            .samples = (int64_t)done->totals[SUM_SAMPLES],
            .samples_per_second = times->smooth_samples / times->smooth_seconds,
            .seconds_left = seconds_left});

    heartbeat_note_step(done->number, times->smooth_samples / times->smooth_seconds, seconds_left);
    if (row_is_due(run, done->number) || !isfinite(loss))
        log_row(run, done);
}

/* Waits for the open step's loss, and logs it. `next` takes its place. */
static th_status close_step(trainer *run, open_step next, th_error *error)
{
    open_step done = run->open;
    run->open = next;
    if (!done.number)
        return TH_OK;
    TH_TRY(engine_complete(&run->job.engine, done.totals, &done.norm, error));
    run->open.start = clock_now(); /* the time until now was the earlier step's */
    timing_add_step(&run->timing, (int64_t)done.totals[SUM_SAMPLES], run->open.start - done.start,
                    done.waiting);
    profiler_end_step(run->job.engine.profiler, done.start, done.waiting);
    add_to_epoch(run, &done);
    log_step(run, &done);
    if (!isfinite(done.totals[SUM_LOSS]))
        return th_fail(error, TH_FAILED,
                       "training has diverged: the loss of step %" PRId64
                       " is %s; " DIVERGENCE_ADVICE,
                       done.number, isnan(done.totals[SUM_LOSS]) ? "NaN" : "infinite");
    return TH_OK;
}

static th_status catch_up(trainer *run, th_error *error)
{
    return close_step(run, (open_step){0}, error);
}

static checkpoint_name name_now(const trainer *run)
{
    int64_t step = run->beginning.position.step;
    return (checkpoint_name){step / run->job.train.pace.epoch_batches, step,
                             run->beginning.start.number};
}

enum occasion {
    REGULAR,
    INTERRUPTION, /* the checkpoint must let the run go on */
    END,
    END_WITHOUT_CHECKPOINT
};

static bool is_saved_whole(const trainer *run)
{
    return run->beginning.position.step == 0 || (!run->changed && run->saved_whole);
}

/* A checkpoint that would repeat the last one is only published again. */
static th_status save(trainer *run, enum occasion why, th_error *error)
{
    TH_TRY(catch_up(run, error));
    if (!team_is_leader())
        return TH_OK;
    const position *at = &run->beginning.position;
    const options *keys = run->job.config.checkpoint;
    double start = clock_now();
    bool background = options_integer(keys, "async");
    save_order order = {.overtakable = background && why < END,
                        .name = name_now(run),
                        .best = at->best,
                        .best_is_stale = at->best_is_stale,
                        .is_whole = why == INTERRUPTION || !options_integer(keys, "weights_only"),
                        .publish = why != END_WITHOUT_CHECKPOINT};
    if (why == END && !run->changed)
        order.name = run->saved;
    else if (order.publish)
        order.state = position_to_json(at, &run->job, start - run->launched_at);
    if (order.state)
        lora_mark_state(order.state, run->frozen);
    order.is_result = why >= END && !result_is_earlier(at, order.name) && !run->frozen.bytes;
    TH_TRY(saver_submit(run->saver, &run->job.engine, order, error));
    if (!background)
        TH_TRY(saver_status(run->saver, true, error));
    run->saved_at = clock_now();
    if (order.state) {
        timing_add_stall(&run->timing, run->saved_at - start);
        run->saved = order.name;
        run->saved_whole = order.is_whole;
        run->changed = false;
    }
    return TH_OK;
}

/* The data has failed between two steps, so the state is still good. After a signal the loop goes
 * on, to see it next. */
static th_status save_before_failing(trainer *run, th_status status, th_error *error)
{
    if (status == STATUS_STOPPED)
        return TH_OK;
    if (status == STATUS_RANK_LOST && run->open.number) /* that step's sums may never end */
        return status;
    TH_TRY(catch_up(run, error));
    th_error ignored; /* the saver keeps its failure */
    if (team_is_leader() && !is_saved_whole(run) && save(run, INTERRUPTION, &ignored) == TH_OK)
        saver_status(run->saver, true, &ignored);
    return status;
}

static th_status train_step(trainer *run, th_error *error)
{
    position *at = &run->beginning.position;
    job *work = &run->job;
    double start = clock_now();
    const batch *samples;
    TH_TRY(engine_release_batch(&work->engine, error));
    th_status status = loader_next(run->feed, &samples, error);
    if (status != TH_OK)
        return save_before_failing(run, status, error);
    if (team_is_leader())
        mixing_watch(&run->mixing, &work->train, samples);
    open_step made = {.number = at->step + 1, .start = start, .waiting = clock_now() - start};
    made.rate = next_rate(run);
    made.has_norm = row_is_due(run, made.number);
    TH_TRY(engine_train(&work->engine, at->step, samples, made.has_norm, made.totals, error));
    TH_TRY(replicas_sum(made.totals, training(run)->totals, error));
    if (samples->total)
        TH_TRY(engine_update(&work->engine, ++at->optimizer_steps, made.rate, next_momentum(run),
                             error));
    at->step++;
    run->changed = true;
    if (!samples->total) /* all were passed over */
        return TH_OK;
    TH_TRY(close_step(run, made, error));
    return engine_runs_ahead(&work->engine) ? TH_OK : catch_up(run, error);
}

/* Whether [checkpoint] best has a new best, or else the loss. */
static bool note_bests(trainer *run, const evaluation *scored)
{
    position *at = &run->beginning.position;
    bool has_lowest_loss = false;
    for (uint32_t i = 0; i < scored->count; i++) {
        char *key = text_format(BEST_PREFIX "%s", scored->metrics[i].logged);
        if (evaluate_is_better(&scored->metrics[i], scored->values[i],
                               json_member_number(at->metrics, key))) {
            json_object_set_new(at->metrics, key, json_real(scored->values[i]));
            has_lowest_loss |= i == METRIC_LOSS;
        }
        free(key);
    }
    const int chosen = evaluate_find_metric(&run->job, run->job.config.checkpoint, "best");
    if (chosen < 0)
        return has_lowest_loss;
    const metric *by = &scored->metrics[chosen];
    if (!evaluate_is_better(by, scored->values[chosen],
                            text_equal(by->logged, at->best_metric) ? at->best_score : NAN))
        return false;
    memcpy(at->best_metric, by->logged, sizeof at->best_metric);
    at->best = name_now(run);
    at->best_is_stale = false;
    at->best_weak = at->last_weak;
    at->best_score = scored->values[chosen];
    at->best_headline = json_member_number(at->metrics, EVAL_PREFIX HEADLINE_METRIC);
    return true;
}

/* Only the leader knows the scores of earlier starts. */
static th_status share_since_best(trainer *run, th_error *error)
{
    position *at = &run->beginning.position;
    if (!options_text(run->job.config.run, "early_stop"))
        return TH_OK;
    TH_TRY(team_meet(TH_OK, &at->since_best, sizeof at->since_best, error));
    at->since_best = *(const int64_t *)team_parcel(0).data;
    return TH_OK;
}

static void log_evaluation(trainer *run, const evaluation *scored)
{
    row columns = {0};
    for (uint32_t i = 0; i < scored->count; i++)
        row_add(&columns, "", scored->metrics[i].logged, scored->values[i]);
    row_log(run, run->beginning.position.step, &columns);
}

static void tell_schedule(trainer *run, const evaluation *scored)
{
    const component *schedule = &run->job.config.schedule;
    const int watched = evaluate_find_metric(&run->job, schedule->options, "monitor");
    if (!schedule->plugin->schedule.observe || watched < 0)
        return;
    th_schedule_context context = schedule_context(run);
    context.higher_is_better = scored->metrics[watched].better == TH_HIGHER_IS_BETTER;
    schedule->plugin->schedule.observe(&context, scored->values[watched]);
}

static bool evaluation_is_due(const trainer *run)
{
    const position *at = &run->beginning.position;
    const options *eval = run->job.config.eval.dataset.options;
    return eval && at->evaluated_step < at->step &&
           (at->step == run->total_steps ||
            quantity_is_due(options_quantity(eval, "every"), &run->job.train.pace, at->step));
}

/* A signal leaves it due, for the next start. */
static th_status evaluate_if_due(trainer *run, th_error *error)
{
    position *at = &run->beginning.position;
    if (!evaluation_is_due(run))
        return TH_OK;
    TH_TRY(catch_up(run, error));
    evaluation scored;
    th_status status = evaluate(&run->job, &scored, error);
    if (status != TH_OK)
        return save_before_failing(run, status, error);
    at->evaluated_step = at->step;
    run->changed = true;
    evaluate_to_json(&scored, at->metrics);
    at->last_weak = class_scores_name_weak(&scored.classes, &run->job);
    free(scored.classes.items);
    at->since_best = note_bests(run, &scored) ? 0 : at->since_best + 1;
    heartbeat_note_metrics(at->metrics);
    log_evaluation(run, &scored);
    tell_schedule(run, &scored);
    return share_since_best(run, error);
}

static bool checkpoint_is_due(const trainer *run, bool is_final)
{
    const position *at = &run->beginning.position;
    const run_config *config = &run->job.config;
    if (!team_is_leader()) /* it would wait for its device, and save nothing */
        return false;
    /* Even under `never`, a run that has a checkpoint must not end on an outdated one. */
    bool due = checkpoint_name_equal(at->best, name_now(run)) || (is_final && run->saved.attempt);
    for (size_t i = 0; i < TH_COUNT(config->checkpoint_every); i++) {
        quantity every = config->checkpoint_every[i];
        due |= (every.unit && is_final) ||
               (at->step > run->first_step &&
                quantity_is_due(every, &run->job.train.pace, at->step)) ||
               (every.unit == UNIT_SECONDS && clock_now() - run->saved_at >= every.amount);
    }
    return due;
}

/* NULL to go on. stop_after lets a start make one step at least, so that a run always gets on. */
static const char *reason_to_stop(const trainer *run)
{
    quantity limit = run->job.config.stop_after;
    int64_t steps = run->beginning.position.step - run->first_step;
    bool reached = limit.unit == UNIT_SECONDS
                       ? clock_now() - run->launched_at >= limit.amount
                       : limit.unit && steps >= quantity_batches(limit, &run->job.train.pace);
    return stop_signal() ? stop_signal() : reached && steps > 0 ? "stop_after" : team_stop_reason();
}

th_status loop_run(trainer *run, th_error *error)
{
    const position *at = &run->beginning.position;
    run->saved_at = clock_now();
    for (;;) {
        TH_TRY(evaluate_if_due(run, error));
        if (position_is_final(at, &run->job) && !evaluation_is_due(run))
            return save(run, checkpoint_is_due(run, true) ? END : END_WITHOUT_CHECKPOINT, error);
        const char *reason = reason_to_stop(run);
        if (reason ? !is_saved_whole(run)
                   : run->changed && at->step > 0 && checkpoint_is_due(run, false))
            TH_TRY(save(run, reason ? INTERRUPTION : REGULAR, error));
        if (reason)
            return th_fail(error, STATUS_STOPPED, "%s", reason);
        if (team_is_leader()) {
            TH_TRY(saver_status(run->saver, false, error));
            TH_TRY(heartbeat_status(error));
        }
        TH_TRY(train_step(run, error));
    }
}
