#include "review.h"

#include "checkpoint/safetensors.h"

#include <inttypes.h>

#define MOST_LISTED 8

typedef struct sample_in_review {
    th_review sample; /* first, so that a th_review * is a sample_in_review * */
    review *seen;
    const batch *samples;
    int64_t index;
} sample_in_review;

char *review_class_label(const review *seen, int64_t number)
{
    const char *name = job_class_name(seen->work, number);
    return name ? text_copy(name) : text_format("%" PRId64, number);
}

static void count(const th_review *sample, int64_t actual, int64_t predicted, int64_t amount)
{
    review *seen = ((const sample_in_review *)sample)->seen;
    const int64_t classes = sample->context->classes;
    if (MIN(actual, predicted) < 0 || MAX(actual, predicted) >= classes || amount <= 0)
        return;
    if (!seen->rows)
        seen->rows = memory_new((size_t)classes * sizeof *seen->rows);
    confusion_row *row = &seen->rows[actual];
    size_t at = 0;
    while (at < row->count && row->items[at].predicted != predicted)
        at++;
    if (at == row->count)
        *list_add(row) = (confusion){actual, predicted, 0};
    row->items[at].count += amount;
}

static char *list_classes(const review *seen, const int64_t *numbers)
{
    if (!numbers)
        return NULL;
    buffer names = {0};
    int64_t i = 0;
    for (; numbers[i] != TH_NO_CLASS; i++)
        if (i < MOST_LISTED) {
            char *label = review_class_label(seen, numbers[i]);
            buffer_join(&names, ", ", label);
            free(label);
        }
    if (i > MOST_LISTED)
        buffer_print(&names, " and %s more", text_number(i - MOST_LISTED).text);
    return buffer_take(&names);
}

static void mistake_free(mistake *one)
{
    free(one->key);
    free(one->remark);
    free(one->actual);
    free(one->predicted);
    for (size_t i = 0; i < TH_COUNT(one->pictures); i++)
        free(one->pictures[i].data);
}

/* Of the first input that is an image. */
static void draw(const sample_in_review *self, const int64_t *mask, buffer pictures[3])
{
    const split *data = &self->seen->work->eval;
    int input = 0;
    while (input < data->input_count && !shape_is_image(&data->inputs[input]))
        input++;
    if (input == data->input_count)
        return;
    const th_shape *shape = &data->inputs[input], *target = &data->target;
    const th_array image = {.shape = *shape,
                            .data =
                                self->samples->inputs[input] + self->index * th_shape_bytes(shape)};
    thumbnail_draw(&self->seen->drawing, data, &image, NULL, &pictures[0]);
    if (!mask || !shape_equal(target, &(th_shape){TH_INT64, 2, {shape->dims[1], shape->dims[2]}}))
        return;
    thumbnail_draw(&self->seen->drawing, data, &image, self->sample.target->data, &pictures[1]);
    thumbnail_draw(&self->seen->drawing, data, &image, mask, &pictures[2]);
}

static void note_mistake(const th_review *sample, double badness, const char *remark,
                         const int64_t *actual, const int64_t *predicted, const int64_t *mask)
{
    const sample_in_review *self = (const sample_in_review *)sample;
    review *seen = self->seen;
    int64_t at = MIN(seen->mistakes, MOST_MISTAKES);
    seen->mistakes++;
    while (at > 0 && badness > seen->worst[at - 1].badness)
        at--;
    if (at == MOST_MISTAKES)
        return;
    mistake *place = &seen->worst[at];
    mistake_free(&seen->worst[MOST_MISTAKES - 1]);
    memmove(place + 1, place, (size_t)(MOST_MISTAKES - 1 - at) * sizeof *place);
    *place = (mistake){.badness = badness,
                       .key = text_copy(self->samples->keys[self->index]),
                       .remark = remark ? text_copy(remark) : NULL,
                       .actual = list_classes(seen, actual),
                       .predicted = list_classes(seen, predicted)};
    draw(self, mask, place->pictures);
}

static th_status see(void *user, const batch *samples, int64_t index, const th_array *output,
                     th_error *error)
{
    review *seen = user;
    const job *work = seen->work;
    if (!work->task.table->review)
        return TH_OK;
    if (!floats_are_finite(output->data, th_shape_count(&output->shape)))
        return th_fail(error, TH_FAILED, "--report: the scores of the sample %s overflow",
                       text_excerpt(samples->keys[index]).text);
    th_array target = {.shape = work->eval.target};
    if (samples->targets)
        target.data = (const char *)samples->targets + index * split_target_bytes(&work->eval);
    const sample_in_review self = {{.size = sizeof self.sample,
                                    .context = &work->task.context,
                                    .output = output,
                                    .target = &target,
                                    .count = count,
                                    .mistake = note_mistake},
                                   seen,
                                   samples,
                                   index};
    const th_status status = work->task.table->review(&self.sample, error);
    return status == TH_OK ? TH_OK : component_blame(&work->config.task, status, error);
}

void review_watch(review *seen, job *work)
{
    *seen = (review){.work = work, .watcher = {see, seen}};
    work->watcher = &seen->watcher;
}

void review_free(review *seen)
{
    for (int64_t k = 0; seen->rows && k < seen->work->task.context.classes; k++)
        free(seen->rows[k].items);
    free(seen->rows);
    for (size_t i = 0; i < MOST_MISTAKES; i++)
        mistake_free(&seen->worst[i]);
}
