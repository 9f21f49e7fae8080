/* trainhost data: reads one epoch as training would. */
#include "base/message.h"
#include "checkpoint/safetensors.h"
#include "commands.h"
#include "data/classes.h"
#include "data/mixing.h"
#include "flags.h"
#include "preview.h"
#include "storage/replace.h"
#include "train/task.h"

#include <internal/clock.h>

#define DUMP_MARK(first_tensor) "\"" first_tensor "\":{\"dtype\":"

static th_shape batch_shape(const th_shape *sample, int64_t count)
{
    th_shape shape = {sample->type, sample->rank + 1, {count}};
    memcpy(shape.dims + 1, sample->dims, sample->rank * sizeof *shape.dims);
    return shape;
}

static void add_tensor(tensor_header *header, const char *name, const th_shape *sample,
                       int64_t count)
{
    const th_shape shape = batch_shape(sample, count);
    safetensors_add(header, name, &shape);
}

/* The tensors are "targets", if there are any, and "inputs", or else "inputs.0" and on. */
static th_status dump_batch(storage *stores, const split *data, const batch *samples,
                            const char *url, th_error *error)
{
    const char *mark = split_has_target(data)  ? DUMP_MARK("targets")
                       : data->input_count > 1 ? DUMP_MARK("inputs.0")
                                               : DUMP_MARK("inputs");
    TH_TRY(replace_check(stores, url, mark, "earlier dump", error));
    tensor_header header = {0};
    if (split_has_target(data))
        add_tensor(&header, "targets", &data->target, samples->count);
    for (int i = 0; i < data->input_count; i++) {
        char *name = data->input_count > 1 ? text_format("inputs.%d", i) : text_copy("inputs");
        add_tensor(&header, name, &data->inputs[i], samples->count);
        free(name);
    }
    json_t *metadata = json_pack("{ss}", "format", "pt");
    buffer file = safetensors_finish(&header, metadata);
    json_decref(metadata);
    if (split_has_target(data))
        buffer_add(&file, samples->targets, (size_t)(samples->count * split_target_bytes(data)));
    for (int i = 0; i < data->input_count; i++)
        buffer_add(&file, samples->inputs[i],
                   (size_t)(samples->count * th_shape_bytes(&data->inputs[i])));
    th_status status =
        storage_put(stores, url, file.data, file.bytes, TH_WRITE_ALWAYS, NULL, error);
    free(file.data);
    return status;
}

static th_status show_first_batch(const job *work, const split *data, const batch *samples,
                                  const arguments *given, th_error *error)
{
    if (given->flags[FLAG_DUMP])
        TH_TRY(dump_batch(work->stores, data, samples, given->flags[FLAG_DUMP], error));
    const char *preview = given->flags[FLAG_PREVIEW];
    return preview ? preview_write(work->stores, data, samples, preview, error) : TH_OK;
}

/* What an epoch held. */
typedef struct census {
    int64_t samples;
    int64_t classes; /* the highest label, and 1 */
    class_tally tally;
} census;

static void count_labels(const split *data, const int64_t *labels, int64_t count, census *found)
{
    bool tallies = classes_can_count(data) || data->config->target_kind == TH_TARGET_MASK;
    for (int64_t i = 0; i < count; i++) {
        if (split_ignores(data, labels[i]))
            continue;
        found->classes = MAX(found->classes, MIN(labels[i], INT64_MAX - 1) + 1);
        if (tallies)
            classes_count(&found->tally, labels[i]);
    }
}

/* Of a value for each class. */
static void count_marks(const split *data, const float *marks, int64_t count, census *found)
{
    found->classes = data->target.dims[0];
    for (int64_t i = 0; data->config->target_kind == TH_TARGET_LABELS && i < count; i++)
        if (marks[i] != 0)
            classes_count(&found->tally, i % found->classes);
}

static bool has_classes(const split *data)
{
    uint32_t kind = data->config->target_kind;
    return kind != TH_TARGET_REALS && kind != TH_TARGET_ANY;
}

static void count_batch(const split *data, const batch *samples, census *found)
{
    int64_t values = samples->count * th_shape_count(&data->target);
    found->samples += samples->count;
    if (has_classes(data) && data->target.type == TH_INT64)
        count_labels(data, samples->targets, values, found);
    else if (has_classes(data))
        count_marks(data, samples->targets, values, found);
    for (int64_t i = 0; samples->keys && i < samples->count; i++)
        message_result("%s", samples->keys[i]);
}

static th_status read_epoch(const job *work, split *data, int64_t epoch, const arguments *given,
                            census *found, th_error *error)
{
    int64_t batches = data->pace.epoch_batches;
    const loader_range range = {epoch * batches, (epoch + 1) * batches, work->config.threads - 1,
                                .with_keys = given->flags[FLAG_KEYS] != NULL};
    loader *feed;
    mixing seen = {0};
    th_status status = loader_start(data, range, &feed, error);
    for (int64_t index = 0; index < batches && status == TH_OK; index++) {
        const batch *samples;
        status = loader_next(feed, &samples, error);
        if (status == TH_OK && index == 0)
            status = show_first_batch(work, data, samples, given, error);
        if (status == TH_OK)
            count_batch(data, samples, found);
        if (status == TH_OK && data == &work->train)
            mixing_watch(&seen, data, samples);
    }
    loader_stop(feed);
    return status;
}

static void print_census(const split *data, const census *found, double seconds)
{
    message_result("samples    %lld", (long long)found->samples);
    message_result("batches    %lld", (long long)data->pace.epoch_batches);
    buffer shapes = {0};
    for (int i = 0; i < data->input_count; i++)
        buffer_join(&shapes, ", ", shape_text(&data->inputs[i]).text);
    message_result("shape      %s", shapes.data);
    free(shapes.data);
    if (split_has_target(data) && data->config->target_kind != TH_TARGET_CLASSES)
        message_result("target     %s", shape_text(&data->target).text);
    if (has_classes(data))
        message_result("classes    %lld", (long long)found->classes);
    char *counts = classes_describe(&data->source.info, &found->tally);
    if (counts)
        message_result("counts     %s", counts);
    free(counts);
    message_result("samples/s  %.0f", (double)found->samples / seconds);
}

static th_status read_data(job *work, const arguments *given, th_error *error)
{
    int64_t evaluating;
    int64_t epoch;
    TH_TRY(flag_read_split(given, &evaluating, error));
    TH_TRY(flag_read(given, FLAG_EPOCH,
                     TH_OPTION("epoch", TH_OPTION_INTEGER, "", .range = "[0, 1e7]"), &epoch,
                     error));
    if (evaluating && !work->config.eval.section)
        return th_fail(error, TH_INVALID, "%s: has no [eval] section",
                       work->config.run->owner->source);
    double start = clock_now();
    TH_TRY(job_read_data(work, !evaluating, evaluating, NULL, error));
    split *data = evaluating ? &work->eval : &work->train;
    task_find_ignored_label(work);
    census found = {.classes = data->source.info.classes};
    TH_TRY(split_set_classes(
        data,
        data->source.info.is_text ? 0 : options_integer(work->config.model.options, "classes"),
        error));
    classes_check_numbering(&data->source);
    th_status status = read_epoch(work, data, evaluating ? 0 : epoch, given, &found,
                                  error); /* evaluations are alike */
    if (status == TH_OK && !given->flags[FLAG_KEYS])
        print_census(data, &found, clock_now() - start);
    free(found.tally.counts.items);
    return status;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    job work;
    th_status status = job_open(&work, space, error);
    if (status == TH_OK)
        status = read_data(&work, given, error);
    job_close(&work);
    return status;
}

const command data_command = {
    .name = "data",
    .usage = "data -c run.ini",
    .summary = "read one epoch as training would",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_RANKS) | FLAG_BIT(FLAG_SPLIT) |
             FLAG_BIT(FLAG_EPOCH) | FLAG_BIT(FLAG_KEYS) | FLAG_BIT(FLAG_DUMP) |
             FLAG_BIT(FLAG_PREVIEW),
    .needs_config = true,
    .run = run,
};
