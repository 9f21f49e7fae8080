/* trainhost -c run.ini: sets a start up, runs its loop, and stores how it ended. */
#include "cli/command.h"

#include "base/message.h"
#include "base/stop.h"
#include "checkpoint/heartbeat.h"
#include "data/classes.h"
#include "ranks/launcher.h"
#include "ranks/supervisor.h"
#include "train/budget.h"
#include "train/overwrite_guard.h"
#include "train/replicas.h"
#include "train/resume_notices.h"
#include "train/stopping.h"
#include "train/trainer.h"

#include <internal/clock.h>
#include <inttypes.h>

static th_status write_config(const job *work, th_error *error)
{
    buffer text = {0};
    buffer_print(&text, CONFIG_MARK "\n");
    run_config_write(&work->config, &text);
    storage_write_settings(work->stores, &text);
    return layout_write_text(work->stores, work->config.folder, CONFIG_FILE, buffer_take(&text),
                             TH_WRITE_ALWAYS, NULL, error);
}

static th_status open_logs(trainer *run, th_error *error)
{
    run->logs = log_files_new(&run->beginning.start);
    const th_logger_context context = {.files = log_files_table(run->logs),
                                       .first_step = run->first_step,
                                       .total_steps = run->total_steps,
                                       .steps_per_epoch = run->job.train.pace.epoch_batches};
    TH_TRY(fanout_open(&run->loggers, &run->job.config, &run->beginning.start, context, error));
    return log_files_start(run->logs, error);
}

/* A resume logs only later steps. Still, a hole in a curve is better than lost work. */
static void flush_logs(void *logs)
{
    th_error ignored;
    log_files_flush(logs, &ignored);
}

static th_status start_saver(trainer *run, th_error *error)
{
    const job *work = &run->job;
    json_t *metadata = job_metadata(work);
    lora_mark_metadata(metadata, &work->engine.variables, run->frozen);
    run->layout = snapshot_layout_new(&work->engine.variables, metadata);
    json_decref(metadata);
    const publisher owner = {.start = run->beginning.start,
                             .folder = work->checkpoints,
                             .keep = work->config.keep,
                             .first_step = run->first_step,
                             .spared = resume_checkpoint_name(work)};
    const quantity *every = work->config.checkpoint_every;
    bool is_regular = false;
    for (size_t i = 0; i < TH_COUNT(work->config.checkpoint_every); i++)
        is_regular |= every[i].unit != 0;
    const uint64_t bytes = options_integer(work->config.checkpoint, "weights_only")
                               ? snapshot_layout_of_model(&run->layout).bytes
                               : run->layout.bytes;
    const saver_plan plan = {&run->layout, flush_logs, run->logs, budget_of(work).snapshots,
                             is_regular ? bytes : 0};
    return saver_start(&owner, plan, &run->saver, error);
}

static void announce(const trainer *run)
{
    const job *work = &run->job;
    const engine *model = &work->engine;
    phrase ranks = {""};
    if (team_count() > 1)
        snprintf(ranks.text, sizeof ranks.text, "%d ranks of ", team_count());
    message_info(
        "training %s (%s parameters) on %s samples for %s steps; backend %s (%s), %s%d thread%s",
        work->config.model.plugin->name, text_number(engine_parameter_count(model)).text,
        text_number(work->train.samples).text, text_number(run->total_steps).text,
        work->config.backend.plugin->name, model->table->variant(model->backend), ranks.text,
        work->config.threads, work->config.threads == 1 ? "" : "s");
    if (model->variables.lora_scale)
        message_info("LoRA trains %s of them", text_number(engine_trained_count(model)).text);
    if (work->config.automatic.reason)
        message_info("backend = auto chose %s: %s", work->config.backend.plugin->name,
                     work->config.automatic.reason);
    const order_rules *rules = &work->train.rules;
    if (rules->shuffle && rules->lanes % rules->ranks && rules->shard_count > 1 &&
        team_place()->local_count < team_place()->count)
        message_warning(
            "[train] lanes is %" PRId64
            ", which %d ranks do not divide: machines that share a lane each fetch its shards",
            rules->lanes, team_count());
}

static th_status claim_run(trainer *run, th_error *error)
{
    job *work = &run->job;
    TH_TRY(start_begin(work, &run->survey, true, &run->beginning, error));
    if (!work->engine.variables.lora_scale)
        return TH_OK;
    return lora_store_frozen(&work->engine, work->stores, work->checkpoints,
                             run->beginning.resumed.attempt, &run->frozen, error);
}

static th_status set_up(trainer *run, th_error *error)
{
    job *work = &run->job;
    TH_TRY(engine_reserve(&work->engine, error));
    th_status status = TH_OK;
    if (team_is_leader())
        status = claim_run(run, error);
    else
        run->beginning.position = position_new();
    TH_TRY(replicas_copy_start(work, status, &run->beginning.position, error));
    run->first_step = run->beginning.position.step;
    run->total_steps = job_total_steps(work);
    run->saved = run->beginning.resumed;
    run->changed = !run->saved.attempt;
    run->saved_whole = true;

    work->config.schedule.options->pace = &work->train.pace;
    work->config.optimizer.options->pace = &work->train.pace;
    for (size_t i = 0; i < work->config.groups.count; i++)
        work->config.groups.items[i].options->pace = &work->train.pace;

    classes_announce(&work->train);
    const loader_range range = {run->first_step, run->total_steps, job_loader_threads(work),
                                .with_bytes = engine_takes_bytes(&work->engine, TH_PROGRAM_TRAIN)};
    TH_TRY(loader_start(&work->train, range, &run->feed, error));
    uint64_t input_bytes;
    void *inputs = loader_inputs(run->feed, &input_bytes);
    TH_TRY(engine_pin(&work->engine, inputs, input_bytes, error));
    if (!team_is_leader())
        return TH_OK;
    TH_TRY(write_config(work, error));
    TH_TRY(open_logs(run, error));
    announce(run);
    return start_saver(run, error);
}

/* `is_regular`: so is the last stored checkpoint, and not that of a stop. */
static const char *way_to_go_on(const run_config *config, bool is_regular)
{
    if (is_regular && options_integer(config->checkpoint, "weights_only"))
        return "with weights_only it cannot be resumed";
    return config->never_resume ? "it resumes with [checkpoint] resume = auto"
                                : "the same command resumes";
}

/* Says why the start ended early while the loggers still listen, and where that leaves the run. */
static void report_early_end(trainer *run, th_status status, th_error *error)
{
    int64_t stored = run->saver ? saver_stored_step(run->saver) : -1;
    if (stored < 0 && run->beginning.resumed.attempt)
        stored = run->beginning.resumed.step;
    char *left = stored < 0 ? text_copy("no checkpoint is stored yet")
                            : text_format("the last stored step is %" PRId64, stored);
    const char *advice =
        way_to_go_on(&run->job.config,
                     stored > run->first_step && !(stored == run->saved.step && run->saved_whole));
    if (status == STATUS_STOPPED)
        message_info("stopped by %s; %s; %s", error->message, left, advice);
    else if (status == TH_RETRY)
        message_error("%s\n%s; once the store answers, %s", error->message, left, advice);
    else if (status == STATUS_RANK_LOST)
        message_error("%s\n%s; %s", error->message, left, advice);
    else if (status == TH_CONFLICT || !run->saver)
        message_error("%s", error->message);
    else
        message_error("%s\n%s", error->message, left);
    free(left);
    error->message[0] = 0;
}

/* Waits for the saver. Its failure came first, unless the loop has one of its own. */
static th_status drain(trainer *run, th_status status, th_error *error)
{
    if (status == TH_RETRY)
        storage_give_up(run->job.stores);
    th_error saving;
    th_status saved = run->saver ? saver_status(run->saver, true, &saving) : TH_OK;
    if (saved == TH_RETRY)
        storage_give_up(run->job.stores);
    if (saved == TH_OK || (status != TH_OK && status != STATUS_STOPPED))
        return status;
    *error = saving;
    return saved;
}

static th_status close_logs(trainer *run, th_status ending, th_error *error)
{
    saver_stop(run->saver);
    run->saver = NULL;
    fanout_close(&run->loggers, ending);
    th_status status = log_files_close(run->logs, error);
    run->logs = NULL;
    return status;
}

/* The checkpoint and the model are stored. The logs follow, and last the summary. */
static th_status finish(trainer *run, th_error *error)
{
    const char *folder = run->job.config.folder;
    json_t *summary = summary_describe(run);
    th_status status = close_logs(run, TH_OK, error);
    if (status == TH_OK)
        status = start_update_claim(&run->job, &run->survey, &run->beginning, error);
    if (status == TH_OK)
        status = attempt_check(&run->beginning.start, error);
    if (status == TH_OK)
        status = layout_write_text(run->job.stores, folder, SUMMARY_FILE,
                                   json_take_text(json_incref(summary), JSON_INDENT(2)),
                                   TH_WRITE_ALWAYS, NULL, error);
    if (status == TH_OK)
        status = summary_report(summary, &run->job.config, false, error);
    json_decref(summary);
    return status;
}

static th_status train(trainer *run, workspace *space, th_error *error)
{
    TH_TRY(job_open(&run->job, space, error));
    TH_TRY(replicas_compare_settings(&run->job, error));
    TH_TRY(start_survey(&run->job, true, &run->survey, error));
    if (run->survey.finished)
        return team_is_leader() ? summary_report(run->survey.summary, &run->job.config, true, error)
                                : TH_OK;

    th_status status = set_up(run, error);
    if (status == TH_OK)
        status = stopping_begin(options_real(run->job.config.run, "stop_timeout"), error);
    supervisor_greet(team_is_leader());
    status = team_agree(status == TH_OK ? loop_run(run, error) : status, error);
    if (!team_is_leader())
        return status;
    if (status == STATUS_STOPPED)
        stopping_acknowledge();
    status = drain(run, status, error);
    if (status == TH_OK)
        status = result_hand_over(run, error);
    if (status == TH_OK || status == STATUS_STOPPED)
        profiler_report(run->job.engine.profiler, run->job.stores, run->job.config.folder);
    if (status == TH_OK)
        return finish(run, error);
    if (!run->logs)
        return status;
    report_early_end(run, status, error);
    if (team_loss()) /* freeing the saver's copy would wait for sums that never end */
        engine_end_training(&run->job.engine);
    th_error logging;
    if (status == TH_DAMAGED &&
        start_update_claim(&run->job, &run->survey, &run->beginning, &logging) != TH_OK)
        message_warning("%s", logging.message);
    if (close_logs(run, status, &logging) != TH_OK && status == STATUS_STOPPED)
        message_warning("the last lines of the logs are lost: %s", logging.message);
    return status;
}

static th_status start_ranks(workspace *space, const arguments *given, th_error *error)
{
    TH_TRY(arguments_need_lasting_config(given, "with -n each rank", error));
    return supervisor_run(space->plugins, team_expected(), replicas_timeout(&space->settings),
                          given->line, error);
}

static th_status run_command(workspace *space, const arguments *given, th_error *error)
{
    if (team_expected() > 1 && launcher_find().count == 1)
        return start_ranks(space, given, error);
    trainer run = {.launched_at = space->opened_at};
    TH_TRY(stop_catch_signals(error));
    TH_TRY(replicas_join(space, error));
    th_status status = train(&run, space, error);
    heartbeat_stop(status, error);
    th_error shared = *error;
    th_status agreed = team_agree(status, &shared);
    if (status == TH_OK && agreed != TH_OK)
        status = th_fail(error, agreed, "%s", shared.message);
    engine_end_training(&run.job.engine);
    loader_stop(run.feed);
    snapshot_layout_free(&run.layout);
    timing_free(&run.timing);
    position_free(&run.beginning.position);
    survey_free(&run.survey);
    job_close(&run.job);
    stopping_end();
    return status;
}

const command train_command = {
    .name = "",
    .usage = "-c run.ini [-n N]",
    .summary = "train, or resume",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_RANKS),
    .needs_config = true,
    .run = run_command,
};
