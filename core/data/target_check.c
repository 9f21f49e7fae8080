#include "data/target.h"

#include "base/message.h"

#include <inttypes.h>
#include <math.h>

#define SUM_TOLERANCE 0.02 /* of probabilities, which may have been rounded to be stored */
#define FEWEST_MASKS 8     /* that are decoded before the first step */
#define MOST_MASKS 1024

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

static th_status check_classes(const split *data, const th_array *target, th_error *error)
{
    bool is_mask = data->config->target_kind == TH_TARGET_MASK;
    const int64_t *labels = target->data;
    for (int64_t i = th_shape_count(&target->shape); data->classes && i-- > 0;) {
        if ((labels[i] >= 0 && labels[i] < data->classes) || split_ignores(data, labels[i]))
            continue;
        const char *advice = is_mask ? ", or list what stands for each class in `mask_values`"
                             : labels[i] == data->classes && counts_from_zero(data)
                                 ? ", or set `first_label = 1` if the labels are counted from 1"
                                 : "";
        return th_fail(error, TH_DAMAGED,
                       "its %s %" PRId64 ", but the model's classes run from 0 to %" PRId64
                       "; see [model] classes%s",
                       is_mask ? "mask holds" : "label is", labels[i], data->classes - 1, advice);
    }
    return TH_OK;
}

static th_status check_length(const split *data, const th_array *target, th_error *error)
{
    if (!data->classes || target->shape.dims[0] == data->classes)
        return TH_OK;
    return th_fail(error, TH_DAMAGED,
                   "its target has %" PRId64 " values, but the model has %" PRId64
                   " classes; see [model] classes",
                   target->shape.dims[0], data->classes);
}

static th_status check_probabilities(const split *data, const th_array *target, th_error *error)
{
    const float *shares = target->data;
    double sum = 0, lowest = 0;
    for (int64_t i = 0; i < target->shape.dims[0]; i++) {
        sum += shares[i];
        lowest = fmin(lowest, shares[i]);
    }
    if (lowest >= 0 && fabs(sum - 1) <= SUM_TOLERANCE)
        return check_length(data, target, error);
    return th_fail(error, TH_DAMAGED,
                   "its target holds reals that %s %g, so they are not the classes' probabilities; "
                   "see [task] plugin",
                   lowest < 0 ? "go down to" : "add up to", lowest < 0 ? lowest : sum);
}

static th_status check_marks(const split *data, const th_array *target, th_error *error)
{
    const float *marks = target->data;
    for (int64_t i = 0; i < target->shape.dims[0]; i++)
        if (marks[i] != 0 && marks[i] != 1)
            return th_fail(error, TH_DAMAGED,
                           "its target holds %g, but labels are 0 or 1 for each class; where they "
                           "list the classes' numbers, name those, as in `class_names = 0, 1, 2`",
                           (double)marks[i]);
    return check_length(data, target, error);
}

static th_status check_finite(const th_array *target, th_error *error)
{
    const float *reals = target->data;
    for (int64_t i = th_shape_count(&target->shape); i-- > 0;)
        if (!isfinite(reals[i]))
            return th_fail(error, TH_DAMAGED, "its target holds %s, which cannot be learnt",
                           isnan(reals[i]) ? "NaN" : "an infinity");
    return TH_OK;
}

th_status target_check(const split *data, const th_array *target, th_error *error)
{
    uint32_t kind = data->config->target_kind;
    if (kind == TH_TARGET_ANY)
        return TH_OK;
    if (kind == TH_TARGET_REALS)
        return check_finite(target, error);
    if (kind == TH_TARGET_LABELS)
        return check_marks(data, target, error);
    if (target->shape.type == TH_FLOAT32)
        return check_probabilities(data, target, error);
    if (data->is_one_hot && has_several_ones(target))
        return th_fail(error, TH_INVALID,
                       "its target marks several classes, but the loss is a softmax, in which they "
                       "compete, so this is no multi-label training; give each sample one class, "
                       "or set [task] plugin = multilabel");
    return check_classes(data, target, error);
}

/* A look at the targets in the cache. */
typedef struct survey {
    const split *data;
    scratch memory;
    int64_t masks;
    bool has_ignored, has_foreground; /* any mask has the ignored label; a class above 0 */
} survey;

static bool has_seen_enough(const survey *seen)
{
    return seen->masks >= (seen->has_foreground ? FEWEST_MASKS : MOST_MASKS);
}

/* One that cannot be read is left to the loader, which may pass over it. */
static th_status survey_mask(survey *seen, th_array mask, th_error *error)
{
    const split *data = seen->data;
    seen->masks++;
    if (target_read_mask(data, &seen->memory, &mask, error) != TH_OK)
        return TH_OK;
    const int64_t *labels = mask.data;
    for (int64_t i = th_shape_count(&mask.shape); i-- > 0;) {
        bool is_ignored = split_ignores(data, labels[i]);
        seen->has_ignored |= is_ignored;
        seen->has_foreground |= !is_ignored && labels[i] > 0;
    }
    return target_check(data, &mask, error);
}

static th_status survey_target(survey *seen, th_array target, th_error *error)
{
    seen->memory.used = 0;
    if (seen->data->config->target_kind == TH_TARGET_MASK)
        return survey_mask(seen, target, error);
    TH_TRY(target_convert(seen->data, NULL, &seen->memory, &target, error));
    return target_check(seen->data, &target, error);
}

static th_status survey_cache(survey *seen, th_error *error)
{
    const split *data = seen->data;
    for (int64_t index = 0; index < data->rules.shard_count; index++) {
        const packed_shard *records = cache_peek(data->cache, index);
        for (int64_t i = 0; records && i < packed_shard_count(records) && !has_seen_enough(seen);
             i++) {
            const record one = packed_shard_record(records, i);
            th_status status = survey_target(seen, one.target, error);
            if (status != TH_OK)
                return source_blame(&data->source, index, one.key, status, error);
        }
    }
    return TH_OK;
}

th_status target_check_cached(const split *data, th_error *error)
{
    if (!data->config || data->config->target_kind == TH_TARGET_ANY)
        return TH_OK;
    survey seen = {.data = data};
    th_status status = survey_cache(&seen, error);
    scratch_free(&seen.memory);
    if (status != TH_OK || !seen.has_ignored || seen.has_foreground || data->ignored_label <= 0 ||
        options_text(data->config->dataset.options, "mask_values"))
        return status;
    return th_fail(
        error, TH_INVALID,
        "the first masks of [%s] hold no class but 0, beside %" PRId64
        ", which is not scored; if that marks the objects, set `mask_values = 0, %" PRId64
        "`, and else list the classes' numbers there",
        data->config->section, data->ignored_label, data->ignored_label);
}

void target_warn_of_unused_zero(const split *data, int64_t classes)
{
    enum {
        ENOUGH_OF_EACH = 32
    };
    if (!counts_from_zero(data) || !target_is_one_class(data) || data->source.info.class_names ||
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
