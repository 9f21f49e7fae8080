/* trainhost predict: the likeliest classes of image files, as JSON lines. */
#include "base/message.h"
#include "base/secret.h"
#include "base/thread.h"
#include "commands.h"
#include "entries.h"
#include "flags.h"
#include "ir/shapes.h"
#include "plugin/defaults.h"
#include "stored_model.h"

#include <float.h>
#include <internal/image_names.h>

#define FILES_AT_ONCE 16
#define MOST_BATCH_BYTES (32 * MIB)
#define MOST_FILE_BYTES GIB
#define USUAL_TOP 5

/* A file on its way to a line of output. */
typedef struct picture {
    char *url;
    th_status status;
    th_error error;
    th_shape shape;
    char *values;
    json_t *top;
} picture;

typedef struct predictor {
    stored_model model;
    th_shape usual; /* of an image as the model gets it; of rank 0 where it is unknown */
    bool warned_of_shape;
    int64_t top;
    picture waiting[FILES_AT_ONCE];
    int64_t waiting_count;
    scratch memory[READING_THREADS];
    int64_t files;
    int64_t failures;
    th_status outcome;
} predictor;

static th_status blame_file(picture *file, th_status status, const th_error *cause)
{
    return th_fail(&file->error, status, "%s: %s", file->url, cause->message);
}

static th_status read_picture(const job *work, picture *file, scratch *memory)
{
    blob content;
    TH_TRY(storage_fetch(work->stores, file->url, MOST_FILE_BYTES, NULL, &content, &file->error));
    th_array image = {.shape = {TH_UINT8, 1, {(int64_t)content.object.bytes}},
                      .form = TH_FORM_ENCODED,
                      .data = content.data};
    th_status status = pipeline_apply(&work->eval.transforms, 0, memory, &image, &file->error);
    if (status == TH_OK) {
        file->shape = pipeline_final_shape(&image);
        status = memory_large((uint64_t)th_shape_bytes(&file->shape), "the image",
                              (void **)&file->values, &file->error);
    }
    if (status == TH_OK)
        pipeline_write_final(&image, file->values);
    free(content.data);
    return status == TH_OK ? TH_OK : blame_file(file, status, &file->error);
}

static th_status read_task(void *user, int64_t index, int worker, th_error *error)
{
    (void)error;
    predictor *self = user;
    picture *file = &self->waiting[index];
    if (file->status == TH_OK)
        file->status = read_picture(&self->model.work, file, &self->memory[worker]);
    return TH_OK;
}

/* Compiles the model anew unless it has room for `count` images of this shape. */
static th_status fit_engine(stored_model *model, const th_shape *shape, int64_t count,
                            th_error *error)
{
    job *work = &model->work;
    split *inputs = &work->eval;
    if (work->engine.table && shape_equal(shape, &inputs->inputs[0]) && count <= inputs->samples)
        return TH_OK;
    engine_close(&work->engine);
    inputs->inputs[0] = *shape;
    inputs->target = (th_shape){TH_INT64, 0, {0}};
    inputs->samples = count;
    inputs->pace = (pace){count, count, 1};
    th_status status = job_build(work, error);
    if (status == TH_OK)
        status = engine_reserve(&work->engine, error);
    if (status == TH_OK)
        status = weights_load(&model->saved.model, &work->engine, false, error);
    if (status != TH_OK)
        engine_close(&work->engine);
    return status;
}

typedef struct ranked {
    float score;
    int64_t number;
} ranked;

static int compare_ranks(const void *first, const void *second)
{
    const ranked *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static json_t *describe_top(const predictor *self, const float *scores)
{
    const job *work = &self->model.work;
    size_t classes = (size_t)work->classes;
    ranked *order = memory_new(classes * sizeof *order);
    for (size_t k = 0; k < classes; k++)
        order[k] = (ranked){scores[k], (int64_t)k};
    qsort(order, classes, sizeof *order, compare_ranks);
    double sum = 0;
    for (size_t k = 0; k < classes; k++)
        sum += exp((double)order[k].score - order[0].score);

    json_t *top = json_array();
    for (const ranked *each = order; each < order + MIN(self->top, work->classes); each++) {
        bool named = work->named.class_names && each->number < work->named.classes;
        json_array_append_new(
            top, json_pack("{sI so* sf sf}", "class", (json_int_t)each->number, "name",
                           named ? job_class_name(&work->named, each->number) : NULL, "probability",
                           exp((double)each->score - order[0].score) / sum, "logit",
                           (double)each->score));
    }
    free(order);
    return top;
}

/* Of files that have one shape. The engine's further places get zeros. */
static th_status classify(predictor *self, picture **files, int64_t count, th_error *error)
{
    job *work = &self->model.work;
    TH_TRY(fit_engine(&self->model, &files[0]->shape, count, error));
    size_t bytes = (size_t)th_shape_bytes(&files[0]->shape);
    int64_t targets[FILES_AT_ONCE] = {0};
    batch images = {.count = work->eval.samples, .targets = targets};
    TH_TRY(
        memory_large(bytes * (size_t)images.count, "a batch", (void **)&images.inputs[0], error));
    memset(images.inputs[0], 0, bytes * (size_t)images.count);
    for (int64_t i = 0; i < count; i++)
        memcpy(images.inputs[0] + bytes * (size_t)i, files[i]->values, bytes);
    th_status status =
        engine_run(&work->engine, TH_PROGRAM_EVALUATE, 0, &images, &(tally){0}, error);
    free(images.inputs[0]);
    for (int64_t i = 0; i < count && status == TH_OK; i++) {
        const float *scores = work->engine.scores + i * work->classes;
        if (floats_are_finite(scores, work->classes))
            files[i]->top = describe_top(self, scores);
        else
            files[i]->status = blame_file(files[i], TH_FAILED, &(th_error){"its scores overflow"});
    }
    return status;
}

static bool is_due(const picture *file)
{
    return file->status == TH_OK && !file->top;
}

/* Classifies `first` together with the later files that have its shape. With the usual shape a
 * failure is the model's, and else the files'. */
static th_status classify_alike(predictor *self, picture *first, th_error *error)
{
    const th_shape *shape = &first->shape;
    int64_t room =
        MIN(self->model.keys.batch_size, (int64_t)MOST_BATCH_BYTES / th_shape_bytes(shape));
    picture *alike[FILES_AT_ONCE] = {first};
    int64_t count = 1;
    for (picture *each = first + 1; each < self->waiting + self->waiting_count; each++)
        if (count < room && is_due(each) && shape_equal(&each->shape, shape))
            alike[count++] = each;
    th_status status = classify(self, alike, count, error);
    if (shape_equal(shape, &self->usual))
        return status;
    if (self->usual.rank && !self->warned_of_shape)
        message_warning("%s: it becomes %s, but the model was trained on %s; start the transforms "
                        "with a resize",
                        first->url, shape_text(shape).text, shape_text(&self->usual).text);
    self->warned_of_shape = true;
    for (int64_t i = 0; i < count && status != TH_OK; i++)
        alike[i]->status = th_fail(&alike[i]->error, status, "%s: as an image of %s: %s",
                                   alike[i]->url, shape_text(shape).text, error->message);
    return TH_OK;
}

/* A store that is out of reach decides the exit status, since running again may help. */
static void note_failure(predictor *self, const picture *file)
{
    message_error("%s", file->error.message);
    self->failures++;
    if (file->status == TH_RETRY)
        storage_give_up(self->model.work.stores);
    if (self->outcome != TH_RETRY)
        self->outcome = file->status == TH_RETRY ? TH_RETRY : TH_FAILED;
}

/* The very name, for a script to open, unless JSON cannot hold it. */
static json_t *describe_file(const char *url)
{
    char *redacted = secret_redact(url);
    json_t *name = json_string(redacted);
    free(redacted);
    return name ? name : json_printable(url);
}

static void print_line(predictor *self, picture *file)
{
    if (!file->top)
        note_failure(self, file);
    json_print(json_pack("{so so}", "file", describe_file(file->url), file->top ? "top" : "error",
                         file->top ? json_incref(file->top) : json_printable(file->error.message)),
               JSON_REAL_PRECISION(FLT_DECIMAL_DIG));
    self->files++;
}

static th_status finish_waiting(predictor *self, th_error *error)
{
    th_status status =
        thread_run_tasks(READING_THREADS, self->waiting_count, read_task, self, error);
    for (picture *each = self->waiting; each < self->waiting + self->waiting_count; each++) {
        if (status == TH_OK && is_due(each))
            status = classify_alike(self, each, error);
        if (status == TH_OK)
            print_line(self, each);
        json_decref(each->top);
        free(each->values);
        free(each->url);
    }
    fflush(stdout);
    self->waiting_count = 0;
    return status;
}

/* Takes over the file's URL. */
static th_status add_file(predictor *self, const picture *file, th_error *error)
{
    self->waiting[self->waiting_count++] = *file;
    return self->waiting_count == FILES_AT_ONCE ? finish_waiting(self, error) : TH_OK;
}

static th_status add_url(predictor *self, const char *url, th_error *error)
{
    storage *stores = self->model.work.stores;
    listing entries = {0};
    picture whole = {0};
    whole.status = find_entries(stores, url, true, &entries, &whole.error);
    size_t count = whole.status == TH_OK ? entries.count : 0;
    bool any = false;
    th_status status = TH_OK;
    for (size_t i = 0; i < count && status == TH_OK && !ferror(stdout); i++)
        if (is_one_object(&entries) || is_image_name(entries.items[i].name)) {
            status = add_file(self, &(picture){.url = entry_url(url, &entries.items[i])}, error);
            any = true;
        }
    listing_free(&entries);
    if (any)
        return status;
    if (whole.status == TH_OK)
        whole.status = th_fail(&whole.error, TH_NOT_FOUND, "%s: holds no images", url);
    if (whole.status == TH_RETRY)
        storage_give_up(stores);
    whole.url = text_copy(url);
    return add_file(self, &whole, error);
}

/* Whatever the data's format is, the files are decoded. */
static th_status load_decoder(run_config *config, workspace *space, th_error *error)
{
    config->train.decoder = config->eval.decoder =
        run_config_load(&space->settings, space->plugins, TH_KIND_TRANSFORM, DEFAULT_DECODER,
                        config->train.dataset.options->origin);
    return settings_report(&space->settings, error);
}

static th_status predict(predictor *self, workspace *space, const arguments *given, th_error *error)
{
    stored_model *model = &self->model;
    TH_TRY(job_open(&model->work, space, error));
    TH_TRY(load_decoder(&model->work.config, space, error));
    TH_TRY(stored_model_open(model, given->flags[FLAG_CHECKPOINT], error));
    if (model->work.named.is_text)
        return th_fail(error, TH_INVALID,
                       "predict reads images, but %s is a model of text; `trainhost export` writes "
                       "it for serving",
                       model->saved.model.url);
    if (model->knows_shapes)
        self->usual = model->work.eval.inputs[0];
    for (size_t i = 0; i < given->words.count && !ferror(stdout); i++)
        TH_TRY(add_url(self, given->words.items[i], error));
    TH_TRY(finish_waiting(self, error));
    return th_fail(error, self->outcome, "%s of %s files could not be classified",
                   text_number(self->failures).text, text_number(self->files).text);
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    if (given->words.count == 0)
        return th_fail(error, TH_INVALID, "usage: trainhost %s", predict_command.usage);
    int64_t top;
    TH_TRY(flag_read(given, FLAG_TOP, TH_OPTION("top", TH_OPTION_INTEGER, "", .range = "[1, inf)"),
                     &top, error));
    predictor self = {.top = top ? top : USUAL_TOP};
    th_status status = predict(&self, space, given, error);
    for (size_t i = 0; i < TH_COUNT(self.memory); i++)
        scratch_free(&self.memory[i]);
    stored_model_close(&self.model);
    return status;
}

const command predict_command = {
    .name = "predict",
    .usage = "predict -c run.ini FILE...",
    .summary = "print the likeliest classes of images as JSON lines",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_CHECKPOINT) | FLAG_BIT(FLAG_TOP),
    .needs_config = true,
    .most_words = SIZE_MAX,
    .run = run,
};
