/* trainhost predict, for image files. */
#include "base/message.h"
#include "base/thread.h"
#include "entries.h"
#include "inference.h"
#include "predict.h"
#include "prediction.h"

#include <internal/image_layout.h>
#include <internal/image_names.h>

#define FILES_AT_ONCE 16
#define MOST_BATCH_BYTES (32 * MIB)
#define MOST_FILE_BYTES GIB

/* A file on its way to a line of output. */
typedef struct picture {
    char *url;
    th_status status;
    th_error error;
    th_shape shape;
    char *values;
    json_t *result;
} picture;

typedef struct predictor {
    stored_model *model;
    th_shape usual; /* of an image as the model gets it; of rank 0 where it is unknown */
    bool warned_of_shape;
    printer *out;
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
        file->shape = array_model_shape(&image);
        status = memory_large((uint64_t)th_shape_bytes(&file->shape), "the image",
                              (void **)&file->values, &file->error);
    }
    if (status == TH_OK)
        array_write_for_model(&image, file->values);
    free(content.data);
    return status == TH_OK ? TH_OK : blame_file(file, status, &file->error);
}

static th_status read_task(void *user, int64_t index, int worker, th_error *error)
{
    (void)error;
    predictor *self = user;
    picture *file = &self->waiting[index];
    if (file->status == TH_OK)
        file->status = read_picture(&self->model->work, file, &self->memory[worker]);
    return TH_OK;
}

/* Of files that have one shape. The engine's further places get zeros. */
static th_status predict_files(predictor *self, picture **files, int64_t count, th_error *error)
{
    job *work = &self->model->work;
    TH_TRY(inference_fit(self->model, &files[0]->shape, 1, count, error));
    size_t bytes = (size_t)th_shape_bytes(&files[0]->shape);
    batch images = {.count = work->eval.samples};
    TH_TRY(
        memory_large(bytes * (size_t)images.count, "a batch", (void **)&images.inputs[0], error));
    memset(images.inputs[0], 0, bytes * (size_t)images.count);
    for (int64_t i = 0; i < count; i++)
        memcpy(images.inputs[0] + bytes * (size_t)i, files[i]->values, bytes);
    float **outputs;
    th_status status = inference_run(self->model, &images, &outputs, error);
    for (int64_t i = 0; i < count && status == TH_OK; i++) {
        picture *file = files[i];
        file->status =
            prediction_describe(work, outputs, i, self->out->top, &file->result, &file->error);
        if (file->status != TH_OK)
            blame_file(file, file->status, &file->error);
    }
    free(outputs);
    free(images.inputs[0]);
    return status;
}

static bool is_due(const picture *file)
{
    return file->status == TH_OK && !file->result;
}

/* Predicts `first` together with the later files that have its shape. With the usual shape a
 * failure is the model's, and else the files'. */
static th_status predict_alike(predictor *self, picture *first, th_error *error)
{
    const th_shape *shape = &first->shape;
    int64_t room =
        MIN(self->model->keys.batch_size, (int64_t)MOST_BATCH_BYTES / th_shape_bytes(shape));
    picture *alike[FILES_AT_ONCE] = {first};
    int64_t count = 1;
    for (picture *each = first + 1; each < self->waiting + self->waiting_count; each++)
        if (count < room && is_due(each) && shape_equal(&each->shape, shape))
            alike[count++] = each;
    th_status status = predict_files(self, alike, count, error);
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
        storage_give_up(self->model->work.stores);
    if (self->outcome != TH_RETRY)
        self->outcome = file->status == TH_RETRY ? TH_RETRY : TH_FAILED;
}

static void print_line(predictor *self, picture *file)
{
    if (!file->result) {
        note_failure(self, file);
        file->result = json_pack("{so}", "error", json_printable(file->error.message));
    }
    printer_add(self->out, json_pack("{so}", "file", prediction_name(file->url)), file->result);
    self->files++;
}

static th_status finish_waiting(predictor *self, th_error *error)
{
    th_status status =
        thread_run_tasks(READING_THREADS, self->waiting_count, read_task, self, error);
    for (picture *each = self->waiting; each < self->waiting + self->waiting_count; each++) {
        if (status == TH_OK && is_due(each))
            status = predict_alike(self, each, error);
        if (status == TH_OK)
            print_line(self, each);
        json_decref(each->result);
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
    storage *stores = self->model->work.stores;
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

static th_status add_urls(predictor *self, const text_list *urls, th_error *error)
{
    for (size_t i = 0; i < urls->count && !ferror(stdout); i++)
        TH_TRY(add_url(self, urls->items[i], error));
    TH_TRY(finish_waiting(self, error));
    return th_fail(error, self->outcome, "%s of %s files could not be classified",
                   text_number(self->failures).text, text_number(self->files).text);
}

th_status predict_images(stored_model *model, const text_list *urls, printer *out, th_error *error)
{
    predictor self = {.model = model, .out = out};
    if (model->knows_shapes)
        self.usual = model->work.eval.inputs[0];
    th_status status = add_urls(&self, urls, error);
    for (size_t i = 0; i < TH_COUNT(self.memory); i++)
        scratch_free(&self.memory[i]);
    return status;
}
