#include "prediction.h"

#include "base/secret.h"
#include "checkpoint/safetensors.h"

typedef struct writer {
    th_prediction prediction; /* first, so that a th_prediction * is a writer * */
    const job *work;
    const model_program *made;
    th_array *outputs;
    LIST(json_t *) open; /* the innermost last */
    bool has_fault;
} writer;

static const th_array *find_output(const th_prediction *prediction, const char *name)
{
    const writer *self = (const writer *)prediction;
    for (size_t i = 0; i < self->made->outputs.count; i++)
        if (!name || text_equal(self->made->outputs.items[i].name, name))
            return &self->outputs[i];
    return NULL;
}

static const char *class_name(const th_prediction *prediction, int64_t number)
{
    return job_class_name(((const writer *)prediction)->work, number);
}

/* Takes over the value, and releases it where it has no place. */
static void add(const th_prediction *prediction, const char *key, json_t *item)
{
    writer *self = (writer *)prediction;
    json_t *into = self->open.items[self->open.count - 1];
    const int failed =
        key ? json_object_set_new(into, key, item) : json_array_append_new(into, item);
    self->has_fault |= failed != 0;
}

static void add_integer(const th_prediction *prediction, const char *key, int64_t item)
{
    add(prediction, key, json_integer(item));
}

static void add_real(const th_prediction *prediction, const char *key, double item)
{
    add(prediction, key, json_number_or_null(item));
}

static void add_text(const th_prediction *prediction, const char *key, const char *item)
{
    add(prediction, key, json_name(item));
}

/* Lists within lists, from `axis` on. It moves `at` past their elements. */
static json_t *nest(const th_array *values, uint32_t axis, int64_t *at)
{
    if (axis < MIN(values->shape.rank, TH_MAX_RANK)) {
        json_t *list = json_array();
        for (int64_t i = 0; i < values->shape.dims[axis]; i++)
            json_array_append_new(list, nest(values, axis + 1, at));
        return list;
    }
    const int64_t i = (*at)++;
    return values->shape.type == TH_INT64   ? json_integer(((const int64_t *)values->data)[i])
           : values->shape.type == TH_UINT8 ? json_integer(((const uint8_t *)values->data)[i])
                                            : json_number_or_null(((const float *)values->data)[i]);
}

static void add_array(const th_prediction *prediction, const char *key, const th_array *values)
{
    add(prediction, key, values ? nest(values, 0, &(int64_t){0}) : NULL);
}

static void open_with(const th_prediction *prediction, const char *key, json_t *empty)
{
    writer *self = (writer *)prediction;
    add(prediction, key, json_incref(empty));
    *list_add(&self->open) = empty;
}

static void open_list(const th_prediction *prediction, const char *key)
{
    open_with(prediction, key, json_array());
}

static void open_object(const th_prediction *prediction, const char *key)
{
    open_with(prediction, key, json_object());
}

static void close_innermost(const th_prediction *prediction)
{
    writer *self = (writer *)prediction;
    if (self->open.count > 1)
        json_decref(self->open.items[--self->open.count]);
    else
        self->has_fault = true;
}

static th_status take_outputs(writer *self, float *const *outputs, int64_t index, th_error *error)
{
    for (size_t i = 0; i < self->made->outputs.count; i++) {
        const th_shape one = model_port_sample(&self->made->outputs.items[i]);
        self->outputs[i] =
            (th_array){.shape = one, .data = outputs[i] + index * th_shape_count(&one)};
        if (!floats_are_finite(self->outputs[i].data, th_shape_count(&one)))
            return th_fail(error, TH_FAILED, "its scores overflow");
    }
    return TH_OK;
}

static th_status ask_task(writer *self, th_error *error)
{
    const bound_task *task = &self->work->task;
    for (size_t i = 0; !task->table->predict && i < self->made->outputs.count; i++)
        add_array(&self->prediction, self->made->outputs.items[i].name, &self->outputs[i]);
    th_status status =
        task->table->predict ? task->table->predict(&self->prediction, error) : TH_OK;
    if (status == TH_OK && (self->has_fault || self->open.count > 1))
        status = th_fail(error, TH_FAILED,
                         "it prints a member without a key or an item with one, or does not close "
                         "just what it opens");
    return status == TH_OK ? TH_OK : component_blame(&self->work->config.task, status, error);
}

th_status prediction_describe(const job *work, float *const *outputs, int64_t index, int64_t top,
                              json_t **described, th_error *error)
{
    writer self = {.prediction = {.size = sizeof self.prediction,
                                  .context = &work->task.context,
                                  .top = top,
                                  .output = find_output,
                                  .class_name = class_name,
                                  .integer = add_integer,
                                  .real = add_real,
                                  .text = add_text,
                                  .array = add_array,
                                  .open_list = open_list,
                                  .open_object = open_object,
                                  .close = close_innermost},
                   .work = work,
                   .made = &work->engine.programs.items[0].made};
    self.outputs = memory_new(self.made->outputs.count * sizeof *self.outputs);
    *list_add(&self.open) = json_object();
    th_status status = take_outputs(&self, outputs, index, error);
    if (status == TH_OK)
        status = ask_task(&self, error);
    *described = status == TH_OK ? json_incref(self.open.items[0]) : NULL;
    while (self.open.count > 0)
        json_decref(self.open.items[--self.open.count]);
    free(self.open.items);
    free(self.outputs);
    return status;
}

json_t *prediction_name(const char *url)
{
    char *redacted = secret_redact(url);
    json_t *name = json_string(redacted);
    free(redacted);
    return name ? name : json_printable(url);
}
