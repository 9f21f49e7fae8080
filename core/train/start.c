#include "train/start.h"

#include "base/message.h"
#include "base/status.h"
#include "checkpoint/identity.h"
#include "checkpoint/locate.h"
#include "checkpoint/watch.h"
#include "train/model_file.h"
#include "train/model_folder.h"
#include "train/overwrite_guard.h"
#include "train/pitfalls.h"
#include "train/resume_notices.h"
#include "train/run_pins.h"
#include "train/stored_identity.h"
#include "train/trained_whole.h"

#include <inttypes.h>

#define CLAIM_TRIES 10

/* Whose identity a start is compared with. */
enum kinship {
    OWN,
    VETTED,  /* a checkpoint's, where the last attempt, which is no older, agrees with this start */
    FOREIGN, /* that of [checkpoint] resume */
};

static leniency leniency_for(const job *work, enum kinship kin)
{
    const options *keys = work->config.checkpoint;
    enum mending shards = kin == VETTED ? MEND_UNREAD : MEND_DAMAGED;
    return (leniency){kin == VETTED || options_integer(keys, "accept_changes"),
                      options_integer(keys, "accept_repairs") ? MEND_ANY : shards};
}

void survey_free(survey *found)
{
    json_decref(found->identity);
    json_decref(found->summary);
    weights_close(&found->first_weights);
    *found = (survey){0};
}

/* Refuses another run; of this one, it takes over what is known of the shards. */
static th_status accept_identity(job *work, const survey *found, const json_t *stored,
                                 enum kinship kin, const char *where, th_error *error)
{
    const leniency allowed = leniency_for(work, kin);
    if (kin == OWN)
        TH_TRY(run_pins_check(work->stores, stored, error));
    TH_TRY(identity_compare(stored, found->identity, allowed, where, kin == FOREIGN, error));
    TH_TRY(plan_adopt(&work->train, identity_plan(stored, "train"), allowed.shards, error));
    return plan_adopt(&work->eval, identity_plan(stored, "eval"), allowed.shards, error);
}

static th_status give_way(const job *work, th_error *error)
{
    return th_fail(error, STATUS_TAKEN, "%s: another start was faster", work->config.folder);
}

static th_status find_last_attempt(const job *work, survey *found, json_t **stored, th_error *error)
{
    const char *folder = work->config.folder;
    TH_TRY(attempt_find_last(work->stores, folder, &found->last_attempt, stored, error));
    found->compared = *stored != NULL;
    const char *ended = getenv(AFTER_ATTEMPT_VARIABLE);
    if (ended && strtoll(ended, NULL, 10) != found->last_attempt)
        return give_way(work, error);
    if (found->last_attempt && work->config.never_resume)
        return th_fail(error, TH_INVALID,
                       "%s: is in use, and [checkpoint] resume = never; choose another [run] name",
                       folder);
    return TH_OK;
}

static th_status check_last_attempt(job *work, survey *found, th_error *error)
{
    json_t *stored;
    th_status status = find_last_attempt(work, found, &stored, error);
    if (status == TH_OK && stored)
        status = accept_identity(work, found, stored, OWN, work->config.folder, error);
    json_decref(stored);
    return status;
}

static th_status read_summary(const job *work, survey *found, th_error *error)
{
    json_decref(found->summary);
    th_status status =
        layout_read_json(work->stores, work->config.folder, SUMMARY_FILE, &found->summary, error);
    found->has_summary = status != TH_NOT_FOUND;
    double steps = json_member_number(found->summary, "steps");
    const json_t *since_best = json_object_get(found->summary, SINCE_BEST_KEY);
    found->finished = steps == (double)job_total_steps(work) ||
                      early_stop_is_due(&work->config, json_integer_value(since_best));
    if (steps > (double)job_total_steps(work))
        return th_fail(error, TH_INVALID,
                       "%s: has finished a longer duration, of %.0f steps; for one of %" PRId64
                       ", choose another [run] name",
                       work->config.folder, steps, job_total_steps(work));
    if (status == TH_DAMAGED)
        message_warning("%s", error->message);
    return status == TH_DAMAGED || status == TH_NOT_FOUND ? TH_OK : status;
}

static th_status find_identity(const job *work, bool waits, survey *found, json_t **stored,
                               th_error *error)
{
    TH_TRY(storage_check_writable(work->stores, work->config.folder, error));
    if (waits && !work->config.never_resume && !getenv(AFTER_ATTEMPT_VARIABLE))
        TH_TRY(watch_await_end(work->stores, work->config.folder, error));
    TH_TRY(find_last_attempt(work, found, stored, error));
    return found->compared
               ? TH_OK
               : stored_identity_of_checkpoint(work->stores, &work->config, stored, error);
}

static th_status survey_with(job *work, bool waits, survey *found, json_t **stored, th_error *error)
{
    th_status status = backend_refuse_waste(&work->config.automatic, error);
    if (status == TH_OK && team_is_leader())
        status = find_identity(work, waits, found, stored, error);
    TH_TRY(team_share_json(status, stored, error));
    if (*stored)
        TH_TRY(job_keep_defaults(work, *stored, error));
    TH_TRY(pitfalls_of_settings(work, error));
    TH_TRY(run_pins_share(work->stores, job_read_data(work, true, true, *stored, error), error));
    TH_TRY(pitfalls_of_data(work, error));
    TH_TRY(trained_whole_find(work, *stored, &found->first_weights, error));
    TH_TRY(job_build(work, error));
    if (!team_is_leader())
        return TH_OK;
    found->identity = job_identity(work);
    if (found->compared)
        TH_TRY(accept_identity(work, found, *stored, OWN, work->config.folder, error));
    TH_TRY(read_summary(work, found, error));
    if (found->finished && !*stored)
        message_warning("%s: has neither attempts nor checkpoints, so nothing shows whether it had "
                        "these settings",
                        work->config.folder);
    if (found->finished && !found->compared && *stored) /* no restoring follows, to compare it */
        return identity_compare(*stored, found->identity, leniency_for(work, OWN),
                                work->config.folder, false, error);
    return TH_OK;
}

th_status start_survey(job *work, bool waits, survey *found, th_error *error)
{
    *found = (survey){0};
    json_t *stored = NULL;
    th_status status = survey_with(work, waits, found, &stored, error);
    json_decref(stored);
    TH_TRY(team_meet(status, &found->finished, sizeof found->finished, error));
    found->finished = *(const bool *)team_parcel(0).data;
    return TH_OK;
}

static th_status restore_optimizer(job *work, checkpoint *saved, bool same_plugin, position *at,
                                   th_error *error)
{
    engine *model = &work->engine;
    if (!saved->optimizer.url && !position_is_final(at, work))
        return th_fail(error, TH_INVALID,
                       "%s: holds the weights alone ([checkpoint] weights_only), so it cannot be "
                       "resumed; start another run with [model] weights = %s",
                       saved->url, saved->model.url);
    if (saved->optimizer.url && same_plugin &&
        weights_match(&saved->optimizer, &model->variables, true, error) == TH_OK)
        return weights_load(&saved->optimizer, model, true, error);
    if (saved->optimizer.url)
        message_warning("the optimizer's state starts afresh: the stored one is of another kind");
    at->optimizer_steps = 0;
    return engine_initialize(model, true, error);
}

static th_status restore(job *work, const survey *found, checkpoint *saved, enum kinship kin,
                         position *at, th_error *error)
{
    const json_t *stored = json_object_get(saved->state, "identity");
    TH_TRY(accept_identity(work, found, stored, kin, saved->url, error));
    if (leniency_for(work, kin).shards == MEND_ANY &&
        !job_class_names_agree(work, saved->model.file.metadata))
        return th_fail(error, TH_INVALID,
                       "%s: the data now names or numbers the classes otherwise, which is no "
                       "repair; put it back, or choose another [run] name",
                       saved->url);
    TH_TRY(position_from_json(at, saved, work, error));
    if (identity_is_resized(stored, found->identity, "train"))
        position_restart_epoch(at, saved, work);
    if (identity_is_resized(stored, found->identity, "eval"))
        position_forget_scores(at);
    if (at->step > job_total_steps(work))
        return th_fail(error, TH_INVALID,
                       "%s: is at step %" PRId64 ", past the duration's %" PRId64
                       "; set a longer [run] duration, or another name",
                       saved->url, at->step, job_total_steps(work));
    if (!identity_agrees(stored, found->identity, "schedule.plugin"))
        memset(at->schedule, 0, sizeof at->schedule);
    TH_TRY(weights_load(&saved->model, &work->engine, false, error));
    return restore_optimizer(work, saved, identity_has_same_optimizers(stored, found->identity), at,
                             error);
}

/* After a fall-back, the best of that time may have been pruned since. */
static th_status verify_best(const job *work, position *at, th_error *error)
{
    if (!at->best.attempt)
        return TH_OK;
    char *url = layout_checkpoint_url(work->checkpoints, at->best, STATE_FILE);
    th_object ignored;
    th_status status = storage_stat(work->stores, url, &ignored, error);
    free(url);
    if (status == TH_NOT_FOUND)
        position_forget_best(at);
    return status == TH_NOT_FOUND ? TH_OK : status;
}

/* Where the run has no checkpoint it changes nothing. That is no status, since restoring one reads
 * shards, which may be missing too. */
static th_status load_own(job *work, const survey *found, beginning *begun, th_error *error)
{
    checkpoint saved;
    th_status status =
        locate_latest(&saved, work->stores, work->checkpoints, READ_ALL(&work->engine), error);
    const checkpoint_name earlier = begun->resumed;
    bool has_none = status == TH_NOT_FOUND;
    if (status == TH_OK && work->config.never_resume)
        status = th_fail(error, TH_INVALID,
                         "%s: exists, and [checkpoint] resume = never; choose another [run] name",
                         saved.url);
    if (status == TH_OK)
        status =
            restore(work, found, &saved, found->compared ? VETTED : OWN, &begun->position, error);
    if (status == TH_OK) {
        begun->resumed = saved.name;
        status = verify_best(work, &begun->position, error);
    }
    if (status == TH_OK && !checkpoint_name_equal(earlier, saved.name))
        resume_notices_give(work, &saved, &begun->position);
    checkpoint_close(&saved);
    return has_none ? TH_OK : status;
}

static th_status load_foreign(job *work, const survey *found, position *at, th_error *error)
{
    checkpoint saved;
    th_status status =
        locate_url(&saved, work->stores, work->config.resume_url, READ_ALL(&work->engine), error);
    if (status == TH_OK)
        status = restore(work, found, &saved, FOREIGN, at, error);
    if (status == TH_OK)
        message_info("going on from %s, at step %" PRId64, saved.url, at->step);
    position_forget_best(at);
    checkpoint_close(&saved);
    return status;
}

static th_status load_first(job *work, survey *found, position *at, th_error *error)
{
    if (found->summary)
        return th_fail(error, TH_INVALID,
                       "%s: has finished and kept no checkpoint, so it cannot go on; start another "
                       "run from its " MODEL_FILE " with [model] weights",
                       work->config.folder);
    TH_TRY(overwrite_guard_check(work, !found->last_attempt, error));
    if (work->config.resume_url)
        return load_foreign(work, found, at, error);
    TH_TRY(engine_initialize(&work->engine, true, error));
    const char *url = options_text(work->config.model.options, "weights");
    if (!url)
        return engine_initialize(&work->engine, false, error);
    weights *given = &found->first_weights;
    th_status status = given->url ? TH_OK : weights_fetch(given, work->stores, url, NULL, error);
    if (status == TH_OK)
        status = weights_start_from(given, &work->engine, error);
    if (status == TH_OK)
        pitfalls_of_tuning(work, given->file.metadata, url);
    weights_close(given);
    return status;
}

/* The checkpoint's own attempt counts too: someone may have copied checkpoints/ without attempts/.
 */
static th_status claim_attempt(job *work, survey *found, beginning *begun, th_error *error)
{
    th_status status = TH_CONFLICT;
    for (int i = 0; i < CLAIM_TRIES && status == TH_CONFLICT; i++) {
        if (i > 0) { /* the start that was faster may be of another run, or hard at work */
            TH_TRY(check_last_attempt(work, found, error));
            TH_TRY(watch_await_end(work->stores, work->config.folder, error));
        }
        begun->start = (attempt){.stores = work->stores,
                                 .folder = work->config.folder,
                                 .number = MAX(found->last_attempt, begun->resumed.attempt) + 1};
        json_decref(found->identity);
        found->identity = job_identity(work);
        status = attempt_claim(&begun->start, found->identity, error);
        if (status == TH_CONFLICT && getenv(AFTER_ATTEMPT_VARIABLE))
            return give_way(work, error);
    }
    return status;
}

/* The version of latest.json; "-" where there is none, and "" where the store cannot tell. */
static th_status look_at_latest(const job *work, th_object *latest, th_error *error)
{
    th_status status = layout_stat(work->stores, work->checkpoints, LATEST_FILE, latest, error);
    if (status == TH_NOT_FOUND)
        snprintf(latest->version, sizeof latest->version, "-");
    return status == TH_NOT_FOUND ? TH_OK : status;
}

/* The state is loaded before the claim, so that a start that cannot work leaves no trace and stops
 * no other. An older start may publish until the claim, and then the state is loaded again. */
th_status start_begin(job *work, survey *found, bool claim, beginning *begun, th_error *error)
{
    *begun = (beginning){.position = position_new()};
    th_object before;
    th_object after;
    TH_TRY(look_at_latest(work, &before, error));
    TH_TRY(load_own(work, found, begun, error));
    if (!begun->resumed.attempt)
        TH_TRY(load_first(work, found, &begun->position, error));
    if (!claim)
        return TH_OK;

    TH_TRY(claim_attempt(work, found, begun, error));
    heartbeat_note_metrics(begun->position.metrics);
    TH_TRY(heartbeat_start(&begun->start, begun->position.step, job_total_steps(work),
                           options_real(work->config.run, "rank_timeout"), error));
    TH_TRY(model_file_keep(work, begun->resumed.attempt, error));
    TH_TRY(model_folder_write(work, begun->resumed.attempt, error));
    TH_TRY(look_at_latest(work, &after, error));
    if (!*after.version || !text_equal(before.version, after.version))
        TH_TRY(load_own(work, found, begun, error));
    if (begun->resumed.attempt)
        message_info("resuming from %s, at step %" PRId64,
                     checkpoint_name_text(begun->resumed).text, begun->position.step);
    return found->has_summary
               ? layout_remove(work->stores, work->config.folder, SUMMARY_FILE, error)
               : TH_OK;
}

th_status start_update_claim(const job *work, const survey *found, const beginning *begun,
                             th_error *error)
{
    json_t *identity = job_identity(work);
    th_status status = json_equal(identity, found->identity)
                           ? TH_OK
                           : attempt_update(&begun->start, identity, error);
    json_decref(identity);
    return status;
}
