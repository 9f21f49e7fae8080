/* trainhost predict, for texts and the rows of tables. */
#include "config/run_keys.h"
#include "inference.h"
#include "plugin/defaults.h"
#include "predict.h"
#include "prediction.h"
#include "train/job_tokenizer.h"

#include <internal/encoding.h>
#include <internal/image_layout.h>

#define ROWS_AT_ONCE 16
#define MOST_TEXT_BYTES GIB

/* Samples of one shape, which wait for their pass. */
typedef struct predictor {
    stored_model *model;
    printer *out;
    job_tokenizer words;
    th_shape shapes[MAX_INPUTS];
    int input_count;
    buffer inputs[MAX_INPUTS];
    json_t *samples; /* says of each which it is */
    const char *url; /* of the file in work */
} predictor;

static void add_zeros(buffer *into, size_t bytes)
{
    void *zeros = memory_new(bytes);
    buffer_add(into, zeros, bytes);
    free(zeros);
}

static th_status finish_waiting(predictor *self, th_error *error)
{
    const int64_t count = (int64_t)json_array_size(self->samples);
    if (!count)
        return TH_OK;
    const job *work = &self->model->work;
    TH_TRY(inference_fit(self->model, self->shapes, self->input_count, count, error));
    batch rows = {.count = work->eval.samples};
    for (int i = 0; i < self->input_count; i++) {
        add_zeros(&self->inputs[i],
                  (size_t)((rows.count - count) * th_shape_bytes(&self->shapes[i])));
        rows.inputs[i] = self->inputs[i].data;
        self->inputs[i].bytes = 0;
    }
    float **outputs;
    th_status status = inference_run(self->model, &rows, &outputs, error);
    for (int64_t i = 0; i < count && status == TH_OK; i++) {
        json_t *described;
        status = prediction_describe(work, outputs, i, self->out->top, &described, error);
        if (status == TH_OK)
            printer_add(self->out, json_incref(json_array_get(self->samples, (size_t)i)),
                        described);
        json_decref(described);
    }
    free(outputs);
    json_array_clear(self->samples);
    fflush(stdout);
    return status;
}

/* Takes over `sample`. */
static th_status add_sample(predictor *self, json_t *sample, const th_array *inputs, int count,
                            th_error *error)
{
    th_shape shapes[MAX_INPUTS];
    bool joins = count == self->input_count && json_array_size(self->samples) < ROWS_AT_ONCE;
    for (int i = 0; i < count; i++) {
        shapes[i] = array_model_shape(&inputs[i]);
        joins &= shape_equal(&shapes[i], &self->shapes[i]);
    }
    const th_status status = joins ? TH_OK : finish_waiting(self, error);
    json_array_append_new(self->samples, sample);
    self->input_count = count;
    for (int i = 0; i < count; i++) {
        const size_t bytes = (size_t)th_shape_bytes(&shapes[i]);
        self->shapes[i] = shapes[i];
        add_zeros(&self->inputs[i], bytes);
        array_write_for_model(&inputs[i], self->inputs[i].data + self->inputs[i].bytes - bytes);
    }
    return status;
}

static th_status open_tokenizer(predictor *self, th_error *error)
{
    if (self->model->work.eval.input_count > 1)
        return th_fail(error, TH_INVALID, "%s is a model of pairs of texts; give it a table",
                       self->model->saved.model.url);
    return self->words.opened ? TH_OK : job_tokenizer_open(&self->words, &self->model->work, error);
}

/* Lengths double and never fall, since each new one loads the weights again. */
static th_status add_text(predictor *self, const char *text, th_error *error)
{
    if (!text_is_utf8(text))
        return th_fail(error, TH_INVALID, "%s: is not UTF-8; save it as that", self->url);
    const int64_t block = options_integer(self->model->keys.dataset.options, "block");
    const int64_t most = inference_length(self->model, block ? block : INT64_MAX);
    if (most <= 0)
        return th_fail(error, TH_INVALID, "%s: does not say how many tokens it takes",
                       self->model->saved.model.url);
    lent_tokens tokens;
    TH_TRY(self->words.table->encode(self->words.opened, text, NULL, most, &tokens, error));
    int64_t length = MAX(self->shapes[0].dims[0], 32);
    while (length < tokens.count)
        length *= 2;
    length = inference_length(self->model, MIN(length, most));
    int64_t *ids = memory_new((size_t)length * sizeof *ids);
    for (int64_t i = 0; i < length; i++)
        ids[i] = i < tokens.count ? tokens.ids[i] : self->words.facts.pad;
    const th_status status =
        add_sample(self, json_pack("{ss}", "text", text),
                   &(th_array){.shape = {TH_INT64, 1, {length}}, .data = ids}, 1, error);
    free(ids);
    return status;
}

static th_status add_lines(predictor *self, th_error *error)
{
    blob file;
    decoded_text whole;
    TH_TRY(open_tokenizer(self, error));
    TH_TRY(storage_fetch(self->model->work.stores, self->url, MOST_TEXT_BYTES, NULL, &file, error));
    th_status status = encoding_decode(file.data, file.object.bytes, &whole, error);
    if (status != TH_OK)
        th_error_set(error, "%s: %s", self->url, error->message);
    char *lines = text_slice(whole.data, status == TH_OK ? whole.bytes : 0);
    for (char *rest = lines, *line;
         status == TH_OK && !ferror(stdout) && (line = strsep(&rest, "\r\n"));)
        if (*text_trim(line))
            status = add_text(self, text_trim(line), error);
    free(lines);
    free(whole.converted);
    free(file.data);
    return status;
}

/* The key is FILE/ROW, in which rows that were left out count too. */
static th_status take_record(void *user, const source_record *row, th_error *error)
{
    predictor *self = user;
    th_array inputs[MAX_INPUTS];
    for (int i = 0; i < row->input_count; i++)
        inputs[i] = row->inputs[i]->array;
    json_t *sample = json_pack("{so sI}", "file", prediction_name(self->url), "row",
                               (json_int_t)strtoll(strrchr(row->key, '/') + 1, NULL, 10) + 1);
    return add_sample(self, sample, inputs, row->input_count, error);
}

/* The run's settings for a table, but with this source, and no target. */
static split_config keys_for_table(const predictor *self)
{
    split_config keys = self->model->keys;
    const options *own = keys.dataset.options;
    options *copy =
        options_new(own->owner, own->label, own->origin, eval_keys, keys.dataset.plugin->options);
    for (const option *one = own->items; one < own->items + own->count; one++)
        if (!(one->declared->flags & TH_OPTION_PER_SPLIT) &&
            !text_equal(one->declared->name, "target") &&
            !text_equal(one->declared->name, "ignore"))
            options_inherit(copy, one);
    options_give(copy, "source", self->url, own->origin);
    const char *ignored = options_text(own, "ignore");
    char *unread = text_format("%s, %s", options_text(own, "target"), ignored ? ignored : "");
    options_give(copy, "ignore", pool_keep(&own->owner->memory, unread), own->origin);
    options_give(copy, "target", "none", own->origin);
    options_complete(copy);
    keys.dataset.options = copy;
    keys.target_kind = TH_TARGET_ANY;
    keys.inherits_source = false;
    keys.holdout = 0;
    return keys;
}

static th_status add_table(predictor *self, th_error *error)
{
    job *work = &self->model->work;
    if (!text_equal(self->model->keys.dataset.plugin->name, TABLE_DATASET))
        return th_fail(
            error, TH_INVALID,
            "%s: the run reads no tables; name a .txt file with a text a line, or use --text",
            self->url);
    const split_config keys = keys_for_table(self);
    source table;
    th_status status = source_open(&table, &work->config, &keys, work->stores, NULL, error);
    for (int64_t i = 0; status == TH_OK && i < table.info.shard_count && !ferror(stdout); i++) {
        self->url = table.shards[i].url;
        status = source_read(&table, i, take_record, self, error);
    }
    source_close(&table);
    if (status == TH_NOT_FOUND && job_tokenizer_url(work))
        th_error_set(error, "%s\nfor a text itself, write --text before it", error->message);
    return status;
}

static th_status add_all(predictor *self, const char *text, const text_list *urls, th_error *error)
{
    if (text) {
        self->url = "--text";
        TH_TRY(open_tokenizer(self, error));
        TH_TRY(add_text(self, text, error));
    }
    for (size_t i = 0; i < urls->count; i++) {
        self->url = urls->items[i];
        const bool is_lines = text_ends_with(self->url, ".txt") &&
                              job_tokenizer_url(&self->model->work) &&
                              self->model->work.eval.input_count == 1;
        TH_TRY(is_lines ? add_lines(self, error) : add_table(self, error));
    }
    return finish_waiting(self, error);
}

th_status predict_rows(stored_model *model, const char *text, const text_list *urls, printer *out,
                       th_error *error)
{
    predictor self = {.model = model, .out = out, .samples = json_array()};
    const th_status status = add_all(&self, text, urls, error);
    for (int i = 0; i < MAX_INPUTS; i++)
        free(self.inputs[i].data);
    json_decref(self.samples);
    job_tokenizer_close(&self.words);
    return status;
}
