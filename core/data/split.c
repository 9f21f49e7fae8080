#include "data/split.h"

#include "base/message.h"
#include "base/random.h"
#include "config/doubt.h"
#include "data/plan.h"
#include "ir/shapes.h"
#include "ranks/team.h"

#include <inttypes.h>

/* The decoder shows the first bytes of what is no file that it knows. */
static bool may_be_raw_pixels(const split *data, const th_error *failure)
{
    return options_find(data->config->dataset.options, "shape") &&
           strstr(failure->message, "bytes begin with");
}

static th_status transform_record(const split *data, int64_t epoch, sample_place place,
                                  const record *one, scratch *memory, th_array *result,
                                  th_error *error)
{
    uint64_t key = random_bits(random_bits(data->rules.seed, RANDOM_TRANSFORM), (uint64_t)epoch);
    key = random_bits(key, (uint64_t)(data->starts[place.shard] + place.index));
    *result = one->input;
    th_status status = pipeline_apply(&data->transforms, key, memory, result, error);
    if (status == TH_DAMAGED && may_be_raw_pixels(data, error))
        th_error_set(error,
                     "%s; if they are raw pixels, set `shape` to their height, width and channels",
                     error->message);
    return status == TH_OK ? TH_OK
                           : source_blame(&data->source, place.shard, one->key, status, error);
}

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
static th_status find_shapes_in(split *data, int64_t index, int64_t *bad, th_error *error)
{
    const packed_shard *records = cache_peek(data->cache, index);
    if (!records)
        return th_fail(error, TH_INVALID,
                       "[%s] has no room for a second shard; raise [cache] limit",
                       data->config->section);
    scratch memory = {0};
    th_status status = TH_DAMAGED;
    for (int64_t i = 0;
         i < packed_shard_count(records) && *bad <= most_bad_samples(data) && status == TH_DAMAGED;
         i++) {
        const record one = packed_shard_record(records, i);
        th_array result;
        status = transform_record(data, 0, (sample_place){index, i}, &one, &memory, &result, error);
        data->inputs[0] = pipeline_final_shape(&result);
        data->target = one.target.shape;
        *bad += status == TH_DAMAGED;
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
        th_status status = find_shapes_in(data, index, &bad, error);
        if (status != TH_DAMAGED)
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
                             th_error *error)
{
    const split_config *config = data->config;
    TH_TRY(source_open_through(&data->source, run, config, classes, error));
    const char *channels = options_text(config->dataset.options, "channels");
    bool grey = channels ? *channels == '1' : data->source.info.channels == 1;
    TH_TRY(pipeline_open(&data->transforms, config, grey ? 1 : 3, error));
    TH_TRY(cache_open(&data->source, data->shared, run->cache, data->cache_limit, &data->cache,
                      error));
    bool all_need_it = team_count() > 1 && data->source.info.shard_count == 1;
    return all_need_it ? cache_read(data->cache, 0, 0, error) : TH_OK;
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
                    .input_count = 1,
                    .input_names = {"input"},
                    .cache_limit = start->cache_limit,
                    .accepts_repairs = options_integer(run->checkpoint, "accept_repairs")};
    TH_TRY(shared_cache_open(config, run->cache, &data->shared, error));
    replay *view = &data->source.stores;
    replay_open(view, stores);
    th_status status = replay_begin(view, data->cache_limit, error);
    if (status == TH_OK)
        status = open_source(data, run, start->classes, error);
    TH_TRY(replay_end(view, status, error));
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

/* Whether the format can count labels from 1, and does not. */
static bool counts_from_zero(const split *data)
{
    const options *keys = data->config->dataset.options;
    return options_find(keys, "first_label") && !options_integer(keys, "first_label");
}

static bool has_several_ones(const th_array *target)
{
    const int64_t *weights = target->data;
    int64_t ones = 0, zeros = 0, count = th_shape_count(&target->shape);
    for (int64_t i = 0; i < count; i++) {
        ones += weights[i] == 1;
        zeros += weights[i] == 0;
    }
    return ones > 1 && ones + zeros == count;
}

static th_status check_target(const split *data, int64_t index, const record *one, th_error *error)
{
    if (data->is_one_hot && has_several_ones(&one->target)) {
        th_error_set(error, "its target marks several classes, but the loss is a softmax, in which "
                            "they compete, so this is no multi-label training; give each sample "
                            "one class, or train a model for each label");
        return source_blame(&data->source, index, one->key, TH_INVALID, error);
    }
    const int64_t *labels = one->target.data;
    for (int64_t i = th_shape_count(&one->target.shape); data->classes && i-- > 0;) {
        if ((labels[i] >= 0 && labels[i] < data->classes) ||
            (data->has_ignored_label && labels[i] == data->ignored_label))
            continue;
        th_error_set(error,
                     "its label is %" PRId64 ", but the model's classes run from 0 to %" PRId64
                     "; see [model] classes%s",
                     labels[i], data->classes - 1,
                     labels[i] == data->classes && counts_from_zero(data)
                         ? ", or set `first_label = 1` if the labels are counted from 1"
                         : "");
        return source_blame(&data->source, index, one->key, TH_DAMAGED, error);
    }
    return TH_OK;
}

/* Labels from 1 also fit a model with a class too many, which a count of the labels gives. */
static void warn_of_unused_zero(const split *data, int64_t classes)
{
    enum {
        ENOUGH_OF_EACH = 32
    };
    if (!counts_from_zero(data) || data->target.rank > 0 || data->source.info.class_names ||
        classes < 3 || classes > data->samples + 1)
        return;
    bool *is_used = memory_new((size_t)classes * sizeof *is_used);
    int64_t samples = 0, used = 0;
    for (int64_t index = 0; index < data->rules.shard_count; index++) {
        const packed_shard *records = cache_peek(data->cache, index);
        for (int64_t i = 0; records && i < packed_shard_count(records); i++, samples++) {
            int64_t label = *(const int64_t *)packed_shard_record(records, i).target.data;
            if (label >= 0 && label < classes && !is_used[label])
                used += is_used[label] = true;
        }
    }
    if (!is_used[0] && used == classes - 1 &&
        samples >= MIN(data->samples, ENOUGH_OF_EACH * classes))
        message_warning(
            "[%s] has the labels 1 to %" PRId64 " and no 0, so class 0 is never learnt; if "
            "they are counted from 1, set `first_label = 1` for a model of %" PRId64 " classes",
            data->config->section, classes - 1, classes - 1);
    free(is_used);
}

static th_status check_targets_at_hand(const split *data, th_error *error)
{
    for (int64_t index = 0; index < data->rules.shard_count; index++) {
        const packed_shard *records = cache_peek(data->cache, index);
        for (int64_t i = 0; records && i < packed_shard_count(records); i++) {
            const record one = packed_shard_record(records, i);
            TH_TRY(check_target(data, index, &one, error));
        }
    }
    return TH_OK;
}

th_status split_expect_weights(split *data, const run_config *run, th_error *error)
{
    data->is_one_hot = !data->source.info.is_text; /* a text's ids may be anything */
    th_status status = check_targets_at_hand(data, error);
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
    TH_TRY(check_targets_at_hand(data, error));
    if (data->config && text_equal(data->config->section, "train"))
        warn_of_unused_zero(data, classes ? classes : data->source.info.classes);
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

th_status split_prepare(const split *data, int64_t epoch, sample_place place, const record *one,
                        scratch *memory, void *input, int64_t *target, bool *is_bad,
                        th_error *error)
{
    th_array result;
    th_status status = transform_record(data, epoch, place, one, memory, &result, error);
    *is_bad = status == TH_DAMAGED;
    TH_TRY(status);
    TH_TRY(check_target(data, place.shard, one, error));
    th_shape shape = pipeline_final_shape(&result);
    if (!shape_equal(&shape, &data->inputs[0])) {
        th_error_set(error,
                     "it becomes %s, but the first sample %s; give all one size, as with "
                     "resize([height, width])",
                     shape_text(&shape).text, shape_text(&data->inputs[0]).text);
        return source_blame(&data->source, place.shard, one->key, TH_INVALID, error);
    }
    if (!shape_equal(&one->target.shape, &data->target)) {
        th_error_set(error, "its target is %s, but the first sample's %s",
                     shape_text(&one->target.shape).text, shape_text(&data->target).text);
        return source_blame(&data->source, place.shard, one->key, TH_DAMAGED, error);
    }
    pipeline_write_final(&result, input);
    memcpy(target, one->target.data, (size_t)th_shape_bytes(&data->target));
    return TH_OK;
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
