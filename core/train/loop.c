/* The steps of a run, and what follows each: metrics, an evaluation, a checkpoint. */
#include "base/status.h"
#include "base/stop.h"
#include "checkpoint/heartbeat.h"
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

static void log_metrics(trainer *run, int64_t step, uint32_t count, const char *const *names,
                        const double *values)
{
    fanout_metrics(&run->loggers, &(th_metrics){sizeof(th_metrics), count, step,
                                                epoch_of(run, step), names, values});
}

static void log_row(trainer *run, const open_step *done, bool ends_epoch)
{
    static const char *const names[] = {"train/loss",
                                        "train/accuracy",
                                        "train/lr",
                                        "train/samples_per_second",
                                        "train/data_wait_ms",
                                        "train/epoch_loss",
                                        "train/epoch_accuracy"};
    position *at = &run->beginning.position;
    const timing_window *window = &run->timing.window;
    const double values[] = {done->total.loss / (double)done->total.rows,
                             (double)done->total.correct / (double)done->total.rows,
                             done->rate,
                             (double)window->samples / window->seconds,
                             1000 * window->waiting / (double)window->steps,
                             at->epoch.loss / at->epoch.rows,
                             at->epoch.correct / at->epoch.rows};
    const uint32_t count = TH_COUNT(names) - (ends_epoch && at->epoch.rows > 0 ? 0 : 2);
    run->timing.window = (timing_window){0};
    for (size_t i = 0; i < count; i++)
        json_object_set_new(at->metrics, names[i], json_number_or_null(values[i]));
    log_metrics(run, done->number, count, names, values);
}

static void add_to_epoch(trainer *run, const open_step *done)
{
    epoch_sums *so_far = &run->beginning.position.epoch;
    if (epoch_of(run, done->number) != so_far->number)
        *so_far = (epoch_sums){.number = epoch_of(run, done->number)};
    so_far->loss += done->total.loss;
    so_far->correct += (double)done->total.correct;
    so_far->rows += (double)done->total.rows;
}

static void log_step(trainer *run, const open_step *done)
{
    const tally *total = &done->total;
    const pace *speed = &run->job.train.pace;
    timing *times = &run->timing;
    double loss = total->loss / (double)total->rows;
    double accuracy = (double)total->correct / (double)total->rows;
    fanout_progress(
        &run->loggers,
        &(th_progress){.size = sizeof(th_progress),
                       .step = done->number,
                       .epoch = epoch_of(run, done->number),
                       .loss = loss,
                       .accuracy = accuracy,
                       .samples = total->samples,
                       .samples_per_second = times->smooth_samples / times->smooth_seconds,
                       .seconds_left =
                           (double)(run->total_steps - done->number) * times->smooth_seconds});

    heartbeat_note_step(done->number, times->smooth_samples / times->smooth_seconds);
    bool ends_epoch = done->number % speed->epoch_batches == 0 || done->number == run->total_steps;
    if (ends_epoch || done->number % speed->epoch_batches == 1 || !isfinite(loss) ||
        quantity_is_due(options_quantity(run->job.config.run, "log_every"), speed, done->number))
        log_row(run, done, ends_epoch);
}

/* Waits for the open step's loss, and logs it. `next` takes its place. */
static th_status close_step(trainer *run, open_step next, th_error *error)
{
    open_step done = run->open;
    run->open = next;
    if (!done.number)
        return TH_OK;
    TH_TRY(engine_complete(&run->job.engine, &done.total, error));
    run->open.start = clock_now(); /* the time until now was the earlier step's */
    timing_add_step(&run->timing, done.total.samples, run->open.start - done.start, done.waiting);
    profiler_end_step(run->job.engine.profiler, done.start, done.waiting);
    add_to_epoch(run, &done);
    log_step(run, &done);
    if (!isfinite(done.total.loss))
        return th_fail(error, TH_FAILED,
                       "training has diverged: the loss of step %" PRId64
                       " is %s; " DIVERGENCE_ADVICE,
                       done.number, isnan(done.total.loss) ? "NaN" : "infinite");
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
    order.is_result = why >= END && !result_is_earlier(at, order.name);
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
    TH_TRY(engine_run(&work->engine, TH_PROGRAM_TRAIN, at->step, samples, &made.total, error));
    TH_TRY(replicas_sum(&made.total, error));
    if (samples->total)
        TH_TRY(engine_update(&work->engine, ++at->optimizer_steps, made.rate, error));
    at->step++;
    run->changed = true;
    if (!samples->total) /* all were passed over */
        return TH_OK;
    TH_TRY(close_step(run, made, error));
    return engine_runs_ahead(&work->engine) ? TH_OK : catch_up(run, error);
}

static void note_bests(trainer *run, const double *values)
{
    position *at = &run->beginning.position;
    for (enum eval_metric metric = 0; metric < EVAL_SAMPLES; metric++) {
        char *key = text_format(BEST_PREFIX "%s", eval_metric_names[metric]);
        if (evaluate_is_better(metric, values[metric], json_member_number(at->metrics, key)))
            json_object_set_new(at->metrics, key, json_real(values[metric]));
        free(key);
    }
    enum eval_metric chosen =
        evaluate_find_metric(options_text(run->job.config.checkpoint, "best"));
    if (chosen != EVAL_METRICS &&
        evaluate_is_better(chosen, values[chosen],
                           chosen == at->best_metric ? at->best_score : NAN)) {
        at->best_metric = chosen;
        at->best = name_now(run);
        at->best_is_stale = false;
        at->best_score = values[chosen];
        at->best_accuracy = values[EVAL_ACCURACY];
    }
}

static void log_evaluation(trainer *run, const double *values)
{
    const char *names[EVAL_METRICS];
    double known[EVAL_METRICS];
    uint32_t count = 0;
    for (enum eval_metric metric = 0; metric < EVAL_METRICS; metric++)
        if (evaluate_has(values, metric)) {
            names[count] = eval_metric_names[metric];
            known[count++] = values[metric];
        }
    log_metrics(run, run->beginning.position.step, count, names, known);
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
    double values[EVAL_METRICS];
    th_status status = evaluate(&run->job, values, error);
    if (status != TH_OK)
        return save_before_failing(run, status, error);
    at->evaluated_step = at->step;
    run->changed = true;
    evaluate_to_json(values, at->metrics);
    note_bests(run, values);
    log_evaluation(run, values);

    const component *schedule = &run->job.config.schedule;
    enum eval_metric watched = evaluate_find_metric(options_text(schedule->options, "monitor"));
    const th_schedule_context context = schedule_context(run);
    if (schedule->plugin->schedule.observe && watched != EVAL_METRICS)
        schedule->plugin->schedule.observe(&context, values[watched]);
    return TH_OK;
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
        if (at->step == run->total_steps && !evaluation_is_due(run))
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
