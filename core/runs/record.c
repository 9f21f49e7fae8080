#include "runs/record.h"

#include "base/message.h"
#include "base/secret.h"
#include "base/thread.h"
#include "checkpoint/checkpoint.h"
#include "config/ini.h"
#include "config/syntax.h"
#include "config/url.h"
#include "plugin/defaults.h"
#include "train/position.h"

#include <internal/clock.h>

#define MOST_SKEW_SECONDS 900 /* of two clocks; S3 allows as much */
#define PROOF_SECONDS (BEAT_SECONDS + 2)

void records_add(run_records *all, storage *stores, char *name, char *folder)
{
    *list_add(all) =
        (run_record){.name = name, .folder = folder, .watch = {.stores = stores, .folder = folder}};
}

void records_free(run_records *all)
{
    for (run_record *run = all->items; run < all->items + all->count; run++) {
        watch_end(&run->watch);
        listing_free(&run->files);
        json_decref(run->summary);
        json_decref(run->settings);
        json_decref(run->state);
        free(run->name);
        free(run->folder);
    }
    free(all->items);
}

/* One damaged file hides neither its run nor the others. */
static th_status tolerate(th_status status, const th_error *error)
{
    if (status == TH_DAMAGED)
        message_warning("%s", error->message);
    return status == TH_DAMAGED || status == TH_NOT_FOUND ? TH_OK : status;
}

/* A ${NAME} stays as it is stored: this process's variables are not the run's, and may be secrets.
 * In the loggers' sections 1.0 stored their values, so those are left out. */
static json_t *parse_settings(const char *text)
{
    char *literal = syntax_escape(text);
    settings all = {0};
    ini_read(&all, CONFIG_FILE, literal, strlen(literal));
    json_t *flat = json_object();
    for (size_t i = 0; i < all.entries.count; i++) {
        const entry *each = all.entries.items[i];
        if (!each->value || text_after(each->section, "logger.") ||
            text_after(each->section, "store."))
            continue;
        char *key = text_format("%s.%s", each->section, each->key);
        char *shown = secret_redact_value(each->value);
        json_object_set_new(flat, key, json_printable(shown));
        free(shown);
        free(key);
    }
    settings_free(&all);
    free(literal);
    return flat;
}

static const listed *find_listed(const run_record *run, const char *name)
{
    for (const listed *one = run->files.items; one < run->files.items + run->files.count; one++)
        if (text_equal(one->name, name))
            return one;
    return NULL;
}

/* In one request where the listing has told the version. */
static th_status fetch(const run_record *run, const char *name, const char *url, blob *file,
                       th_error *error)
{
    const listed *known = find_listed(run, name);
    if (known && *known->object.version && known->object.bytes <= MAX_SETTINGS_BYTES) {
        file->object = known->object;
        th_status status = storage_fetch_version(run->watch.stores, url, NULL, file, error);
        if (!storage_may_refetch(status))
            return status;
    }
    return storage_fetch(run->watch.stores, url, MAX_SETTINGS_BYTES, NULL, file, error);
}

static th_status read_settings(run_record *run, th_error *error)
{
    char *url = url_join(run->folder, CONFIG_FILE);
    blob file = {0};
    th_status status = fetch(run, CONFIG_FILE, url, &file, error);
    if (status == TH_OK)
        run->settings = parse_settings(file.data);
    free(file.data);
    free(url);
    return tolerate(status, error);
}

static th_status read_summary(run_record *run, th_error *error)
{
    char *url = url_join(run->folder, SUMMARY_FILE);
    blob file = {0};
    th_status status = fetch(run, SUMMARY_FILE, url, &file, error);
    if (status == TH_OK)
        status = layout_parse_json(&file, url, FORMAT_VERSION, &run->summary, error);
    free(file.data);
    free(url);
    return tolerate(status, error);
}

th_status record_find_checkpoint(run_record *run, th_error *error)
{
    json_t *latest;
    th_status status = layout_read_json(run->watch.stores, run->folder,
                                        CHECKPOINTS_FOLDER "/" LATEST_FILE, &latest, error);
    checkpoint_name_parse(json_member_text(latest, "checkpoint"), &run->stored);
    json_decref(latest);
    return tolerate(status, error);
}

static th_status read_state(run_record *run, th_error *error)
{
    TH_TRY(record_find_checkpoint(run, error));
    if (!run->stored.attempt)
        return TH_OK;
    char *folder = url_join(run->folder, CHECKPOINTS_FOLDER);
    char *url = layout_checkpoint_url(folder, run->stored, "");
    checkpoint saved;
    th_status status = checkpoint_read(&saved, run->watch.stores, url, READ_STATE, error);
    run->state = json_incref(saved.state);
    json_object_del(run->state, "identity"); /* which may be huge */
    checkpoint_close(&saved);
    free(url);
    free(folder);
    return tolerate(status, error);
}

/* A listed summary says all that a table needs. Otherwise the heartbeat comes first, since a run
 * writes its summary before its last beat. */
static th_status read_files(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    run_record *run = (run_record *)user + index;
    TH_TRY(read_settings(run, error));
    if (find_listed(run, SUMMARY_FILE))
        TH_TRY(read_summary(run, error));
    if (run->summary)
        return TH_OK;
    run->watch.looked_at = 0; /* what it saw earlier says nothing of now */
    TH_TRY(watch_look(&run->watch, error));
    if (!run->files.count || beat_has_state(run->watch.beat, FINISHED))
        TH_TRY(read_summary(run, error));
    return run->watch.beat || run->summary ? TH_OK : read_state(run, error);
}

/* A look from outside harms nothing, so it trusts the beat's time where that is plainly fresh or
 * plainly old. In between, a clock may be wrong, and only another beat tells. */
static th_status judge_life(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    run_record *run = (run_record *)user + index;
    run_watch *watch = &run->watch;
    const double first = watch->changed_at;
    const double age =
        (double)time(NULL) - (clock_now() - first) - json_member_number(watch->beat, "time");
    if (!beat_may_live(watch->beat))
        return TH_OK;
    run->is_running = fabs(age) < SILENCE_SECONDS;
    if (run->is_running || age > MOST_SKEW_SECONDS)
        return TH_OK;
    while (beat_may_live(watch->beat) && watch->changed_at == first &&
           watch_silence(watch) < PROOF_SECONDS) {
        if (clock_now() - first < PROOF_SECONDS)
            clock_sleep(LOOK_SECONDS);
        TH_TRY(watch_look(watch, error));
    }
    run->is_running = beat_may_live(watch->beat) && watch->changed_at != first;
    return run->summary || !beat_has_state(watch->beat, FINISHED) ? TH_OK
                                                                  : read_summary(run, error);
}

th_status records_read(run_records *all, th_error *error)
{
    if (!all->count)
        return TH_OK;
    const int at_once = storage_parallel_objects(all->items->watch.stores, all->items->folder);
    TH_TRY(thread_run_tasks(at_once, (int64_t)all->count, read_files, all->items, error));
    return thread_run_tasks(at_once, (int64_t)all->count, judge_life, all->items, error);
}

static const char *setting(const run_record *run, const char *key)
{
    const char *text = json_member_text(run->settings, key);
    return text && *text ? text : NULL;
}

const char *record_status(const run_record *run)
{
    return run->is_running                           ? RUNNING
           : run->summary                            ? FINISHED
           : beat_has_state(run->watch.beat, FAILED) ? FAILED
                                                     : STOPPED;
}

/* Of the metric that the run goes by, else of the accuracy, else of the loss. */
static void describe_best(const run_record *run, const json_t *metrics, json_t *into)
{
    const char *const choices[] = {setting(run, "checkpoint.best"), EVAL_PREFIX HEADLINE_METRIC,
                                   DEFAULT_BEST};
    char *key = text_copy("");
    for (size_t i = 0; i < TH_COUNT(choices) && isnan(json_member_number(metrics, key)); i++) {
        free(key);
        key = text_lower(text_format(BEST_PREFIX "%s", choices[i] ? choices[i] : ""));
    }
    const double best = json_member_number(metrics, key);
    json_object_set_new(into, "best_metric",
                        json_printable(isnan(best) ? NULL : text_after(key, BEST_PREFIX)));
    json_object_set_new(into, "best", json_number_or_null(best));
    free(key);
}

static json_t *count_in(const json_t *object, const char *key)
{
    const json_t *count = json_object_get(object, key);
    return json_is_integer(count) ? json_integer(json_integer_value(count)) : json_null();
}

json_t *record_describe(const run_record *run)
{
    const json_t *ended = run->is_running ? NULL : run->summary;
    const json_t *last = run->watch.beat ? run->watch.beat : run->state;
    json_t *described = json_pack("{so so ss so so}", "name", json_printable(run->name), "url",
                                  json_printable(run->folder), "status", record_status(run), "step",
                                  ended  ? count_in(ended, "steps")
                                  : last ? count_in(last, "step")
                                         : json_integer(run->stored.step),
                                  "steps", count_in(ended ? ended : last, "steps"));
    describe_best(run, ended ? ended : json_object_get(last, "metrics"), described);
    return described;
}
