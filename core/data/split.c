#include "data/split.h"

#include "base/message.h"
#include "config/doubt.h"
#include "data/plan.h"
#include "data/sample.h"
#include "data/target.h"
#include "ranks/team.h"

#include <inttypes.h>

static int64_t most_bad_samples(const split *data)
{
    return options_integer(data->config->dataset.options, "max_bad_samples");
}

static th_status refuse_bad_sample(const split *data, const char *cause, th_error *error)
{
    return th_fail(error, TH_DAMAGED,
                   "%s; [%s] max_bad_samples lets %" PRId64 " such be passed over", cause,
                   data->config->section, most_bad_samples(data));
}

/* Takes the shapes from the first good sample of a shard that is at hand, and counts the bad ones.
 */
static th_status find_shapes_in(split *data, int64_t index, int64_t *bad, bool *is_bad,
                                th_error *error)
{
    const packed_shard *records = cache_peek(data->cache, index);
    *is_bad = records != NULL; /* until one is good */
    if (!records)
        return th_fail(error, TH_INVALID,
                       "[%s] has no room for a second shard; raise [cache] limit",
                       data->config->section);
    scratch memory = {0};
    th_status status = TH_DAMAGED;
    for (int64_t i = 0;
         i < packed_shard_count(records) && *bad <= most_bad_samples(data) && *is_bad; i++) {
        record one = packed_shard_record(records, i);
        sample_verdict found;
        status =
            sample_prepare(data, 0, (sample_place){index, i}, false, &memory, &one, &found, error);
        *is_bad = found.is_bad;
        if (status == TH_OK)
            sample_set_shapes(data, &one);
        *bad += *is_bad;
    }
    scratch_free(&memory);
    return status;
}

static th_status find_shapes(split *data, th_error *error)
{
    int64_t bad = 0;
    for (int64_t passed_over = 0; bad <= most_bad_samples(data); passed_over++) {
        int64_t index;
        TH_TRY(plan_look_at_shard(data, passed_over, &index, error));
        if (index < 0)
            return th_fail(error, TH_DAMAGED, "%s; no sample that was tried is any better",
                           error->message);
        bool is_bad;
        th_status status = find_shapes_in(data, index, &bad, &is_bad, error);
        if (!is_bad)
            return status;
    }
    return refuse_bad_sample(data, error->message, error);
}

static th_status set_pace(split *data, th_error *error)
{
    const options *keys = data->config->dataset.options;
    int64_t size = data->config->batch_size;
    int64_t batches =
        options_integer(keys, "drop_last") ? data->samples / size : divide_up(data->samples, size);
    if (options_integer(keys, "batches"))
        batches = MIN(batches, options_integer(keys, "batches"));
    if (data->samples == 0 && data->config->holdout)
        return th_fail(error, TH_INVALID,
                       "%s: has too few samples for [eval] holdout = %s, which leaves [%s] none",
                       options_text(keys, "source"), holdout_text(data->config->holdout).text,
                       data->config->section);
    if (data->samples == 0)
        return th_fail(error, TH_DAMAGED, "%s: holds no samples for [%s]",
                       options_text(keys, "source"), data->config->section);
    if (batches == 0)
        return th_fail(error, TH_INVALID,
                       "[%s] drop_last leaves no batch: there are %" PRId64
                       " samples, and batch_size is %" PRId64,
                       data->config->section, data->samples, size);
    data->pace = (pace){size, MIN(data->samples, batches * size), batches};
    return TH_OK;
}

static th_status open_source(split *data, const run_config *run, const th_dataset_info *classes,
                             const json_t *notes, th_error *error)
{
    const split_config *config = data->config;
    TH_TRY(source_open_through(&data->source, run, config, classes, notes, error));
    const char *channels = options_text(config->dataset.options, "channels");
    bool grey = channels ? *channels == '1' : data->source.info.channels == 1;
    TH_TRY(pipeline_open(&data->transforms, config, grey ? 1 : 3, error));
    TH_TRY(cache_open(&data->source, data->shared, run->cache, data->cache_limit, &data->cache,
                      error));
    bool all_need_it = team_count() > 1 && data->source.info.shard_count == 1;
    return all_need_it ? cache_read(data->cache, 0, 0, error) : TH_OK;
}

/* The leader opens it first, and the others then have what it fetched and its notes. */
static th_status open_source_in_turn(split *data, const run_config *run, const split_start *start,
                                     th_error *error)
{
    replay *view = &data->source.stores;
    json_t *shared = NULL;
    th_status status = replay_begin(view, data->cache_limit, error);
    if (status == TH_OK && !team_is_leader())
        status = team_share_json(TH_OK, &shared, error);
    const json_t *notes = start->notes ? start->notes : plan_notes(start->plan);
    if (status == TH_OK)
        status = open_source(data, run, start->classes, shared ? shared : notes, error);
    json_decref(shared);
    TH_TRY(replay_end(view, status, error));
    bool has_followers = team_is_leader() && team_count() > 1;
    return has_followers ? team_share_json(TH_OK, &data->source.notes.used, error) : TH_OK;
}

static th_status make_plan(split *data, const json_t *stored, th_error *error)
{
    if (!plan_recall_first_look(data, stored))
        TH_TRY(find_shapes(data, error));
    return plan_window(data, stored, error);
}

/* The leader plans, and the others take that as they would a stored plan. */
static th_status share_plan(split *data, const json_t *stored, th_error *error)
{
    th_status status = team_is_leader() ? make_plan(data, stored, error) : TH_OK;
    if (team_count() == 1)
        return status;
    json_t *plan = team_is_leader() && status == TH_OK ? plan_describe(data) : NULL;
    status = team_share_json(status, &plan, error);
    if (status == TH_OK && !team_is_leader())
        status = plan_recall_first_look(data, plan)
                     ? plan_window(data, plan, error)
                     : th_fail(error, TH_INVALID, "[%s] " OTHER_SHARDS, data->config->section);
    json_decref(plan);
    return status;
}

th_status split_open(split *data, const run_config *run, const split_config *config,
                     storage *stores, const split_start *start, th_error *error)
{
    *data = (split){.config = config,
                    .cache_limit = start->cache_limit,
                    .accepts_repairs = options_integer(run->checkpoint, "accept_repairs")};
    TH_TRY(shared_cache_open(config, run->cache, &data->shared, error));
    replay_open(&data->source.stores, stores);
    TH_TRY(open_source_in_turn(data, run, start, error));
    data->rules = (order_rules){.seed = (uint64_t)options_integer(run->run, "seed"),
                                .shuffle = options_integer(config->dataset.options, "shuffle"),
                                .batch_size = config->batch_size,
                                .shard_count = data->source.info.shard_count,
                                .rank = team_rank(),
                                .ranks = team_count()};
    TH_TRY(plan_count(data, start->plan, error));
    TH_TRY(set_pace(data, error));
    if (config == &run->eval && !data->rules.shuffle && team_count() > 1)
        data->rules.dealt = data->pace.epoch_samples;
    data->usual_lanes = config == &run->train ? team_expected() : 1;
    return share_plan(data, start->plan, error);
}

void split_close(split *data)
{
    cache_close(data->cache);
    shared_cache_close(data->shared);
    pipeline_close(&data->transforms);
    source_close(&data->source);
    free(data->starts);
    free(data->estimates);
    free(data->bad.items);
    *data = (split){0};
}

void split_set_cache_limit(split *data, uint64_t limit)
{
    data->cache_limit = limit;
    cache_set_limit(data->cache, limit);
}

uint64_t split_total_bytes(const split *data)
{
    double bytes = 0;
    for (int64_t i = 0; i < data->rules.shard_count; i++)
        bytes += (double)data->estimates[i];
    return (uint64_t)fmin(bytes, 0x1p62);
}

th_status split_expect_weights(split *data, const run_config *run, th_error *error)
{
    data->checks_targets = true;
    data->is_one_hot = !data->source.info.is_text; /* a text's ids may be anything */
    th_status status = target_check_cached(data, error);
    data->is_one_hot &= !run->has_begun;
    return status == TH_OK ? TH_OK : doubt(run, error);
}

void split_ignore_label(split *data, int64_t label)
{
    data->has_ignored_label = true;
    data->ignored_label = label;
}

th_status split_set_classes(split *data, int64_t classes, th_error *error)
{
    data->classes = classes;
    data->checks_targets = true;
    TH_TRY(target_check_cached(data, error));
    if (data->config && text_equal(data->config->section, "train"))
        target_warn_of_unused_zero(data, classes ? classes : data->source.info.classes);
    return TH_OK;
}

slice split_slice(const split *data, int64_t index)
{
    const pace *speed = &data->pace;
    return order_slice(&data->rules,
                       MIN(speed->batch_size, speed->epoch_samples - index * speed->batch_size));
}

int64_t split_most_samples(const split *data)
{
    return divide_up(MIN(data->pace.batch_size, data->pace.epoch_samples),
                     MAX(data->rules.ranks, 1));
}

th_status split_note_bad(split *data, int64_t number, const char *cause, th_error *error)
{
    for (size_t i = 0; i < data->bad.count; i++)
        if (data->bad.items[i] == number)
            return TH_OK;
    if ((int64_t)data->bad.count >= most_bad_samples(data))
        return refuse_bad_sample(data, cause, error);
    *list_add(&data->bad) = number;
    return TH_OK;
}

th_status split_pass_over(split *data, sample_place place, const char *cause, th_error *error)
{
    size_t known = data->bad.count;
    TH_TRY(split_note_bad(data, data->starts[place.shard] + place.index, cause, error));
    if (data->bad.count > known)
        message_warning("passing over %s", cause);
    return TH_OK;
}
