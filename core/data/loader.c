#include "data/loader.h"

#include "base/status.h"
#include "base/stop.h"
#include "base/thread.h"
#include "data/rank_sync.h"
#include "data/sample.h"

#include <trainhost/backend.h>

#define SLOTS 3 /* the batch in use, and two ahead */
#define SLOT_ALIGNMENT 64
#define CHUNK_BYTES (256 * KIB)
#define FETCHED_AHEAD 4 /* batches, at least */

typedef struct slot {
    batch batch;
    int64_t epoch;
    int64_t position; /* of its first sample, over all epochs */
    int64_t size;
    sample_place *places;
    char **faults;   /* for each bad sample, why */
    bool *are_bytes; /* for each sample */
    bool wants_bytes;
    int64_t claimed; /* samples that a thread has taken on */
    int64_t finished;
    int64_t failed_at; /* the first sample that failed otherwise, or the size */
    th_status status;
    th_error error;
} slot;

typedef struct worker {
    loader *feed;
    int cursor;
    scratch memory;
    pthread_t thread;
} worker;

struct loader {
    split *data;
    loader_range range;
    int64_t sample_bytes; /* of all its inputs */
    char *inputs;         /* of all slots */
    worker *workers;      /* the caller first */
    int started;          /* helpers */
    float byte_values[TH_BYTE_CHANNELS * BYTE_VALUES];

    pthread_mutex_t lock;
    pthread_cond_t work_waits;
    pthread_cond_t batch_done;
    slot slots[SLOTS];  /* batch N is in slot N % SLOTS */
    int64_t oldest;     /* the first batch whose slot is not free */
    int64_t handed;     /* the next to hand out */
    int64_t filling;    /* the first that has unclaimed samples */
    int64_t planned;    /* the first that has no slot yet */
    epoch_order *order; /* of the epoch being planned */
    bool stopping;
};

/* Tells the cache what an epoch needs, as far as the range reaches into it. */
static void announce_epoch(const loader *feed, int64_t epoch)
{
    const split *data = feed->data;
    int64_t before = epoch * data->pace.epoch_samples;
    int64_t end =
        MIN(pace_samples(&data->pace, feed->range.end) - before, data->pace.epoch_samples);
    if (end <= 0)
        return;
    shard_uses uses = {0};
    epoch_order *coming = order_new(&data->rules, epoch);
    order_add_uses(coming, end, before, &uses);
    order_free(coming);
    cache_expect(data->cache, &uses);
}

static void plan_batch(loader *feed)
{
    const split *data = feed->data;
    int64_t index = feed->planned % data->pace.epoch_batches;
    slot *place = &feed->slots[feed->planned % SLOTS];
    place->epoch = feed->planned / data->pace.epoch_batches;
    if (!feed->order || index == 0) {
        order_free(feed->order);
        feed->order = order_new(&data->rules, place->epoch);
        announce_epoch(feed, place->epoch + 1);
    }
    const slice own = split_slice(data, index);
    place->position = pace_samples(&data->pace, feed->planned++) + own.first;
    place->failed_at = place->size = own.count;
    place->claimed = place->finished = 0;
    place->status = TH_OK;
    place->wants_bytes = feed->range.with_bytes;
    for (int64_t i = 0; i < place->size; i++)
        place->places[i] = order_locate(feed->order, index * data->pace.batch_size + own.first + i);
    cache_hasten(data->cache, place->position, place->places, place->size);
}

static th_status prepare_sample(worker *self, slot *place, int64_t i, th_error *error)
{
    const loader *feed = self->feed;
    const batch *made = &place->batch;
    record one;
    TH_TRY(cache_get(feed->data->cache, self->cursor, place->position + i, place->places[i], &one,
                     error));
    if (made->keys) {
        free(made->keys[i]);
        made->keys[i] = text_copy(one.key);
    }
    sample_verdict found;
    th_status status = sample_prepare(feed->data, place->epoch, place->places[i],
                                      place->wants_bytes, &self->memory, &one, &found, error);
    place->are_bytes[i] = found.is_bytes;
    if (status == TH_OK)
        return sample_write(feed->data, place->places[i], &one, found.is_bytes, made->inputs,
                            made->targets, i, error);
    if (found.is_bad)
        place->faults[i] = text_copy(error->message);
    return found.is_bad ? TH_OK : status;
}

/* Prepares some samples of a batch before `limit`; false where none is left to take on. It is
 * called with the lock, and lets go of it meanwhile. */
static bool work_once(worker *self, int64_t limit)
{
    loader *feed = self->feed;
    if (feed->filling >= MIN(limit, MIN(feed->range.end, feed->oldest + SLOTS)))
        return false;
    if (feed->filling == feed->planned)
        plan_batch(feed);
    slot *place = &feed->slots[feed->filling % SLOTS];
    int64_t first = place->claimed;
    int64_t end = MIN(place->size, first + divide_up(CHUNK_BYTES, feed->sample_bytes));
    place->claimed = end;
    feed->filling += end == place->size;
    cache_claim(feed->data->cache, self->cursor, place->position + first, place->position + end);
    pthread_mutex_unlock(&feed->lock);

    th_status status = TH_OK;
    th_error error;
    int64_t i = first;
    while (i < end && (status = prepare_sample(self, place, i, &error)) == TH_OK)
        i++;
    cache_release(feed->data->cache, self->cursor);

    pthread_mutex_lock(&feed->lock);
    if (status != TH_OK && i < place->failed_at) {
        place->failed_at = i;
        place->status = status;
        place->error = error;
    }
    if (status != TH_OK) { /* the rest of this batch, and all later ones, are of no use */
        place->finished += place->size - place->claimed;
        place->claimed = place->size;
        feed->range.end = MIN(feed->range.end, feed->filling);
    }
    place->finished += end - first;
    if (place->finished == place->size)
        pthread_cond_signal(&feed->batch_done);
    return true;
}

static void *help(void *user)
{
    worker *self = user;
    loader *feed = self->feed;
    pthread_mutex_lock(&feed->lock);
    while (!feed->stopping)
        if (!work_once(self, INT64_MAX))
            pthread_cond_wait(&feed->work_waits, &feed->lock);
    pthread_mutex_unlock(&feed->lock);
    return NULL;
}

static int64_t input_bytes(const split *data)
{
    int64_t bytes = 0;
    for (int i = 0; i < data->input_count; i++)
        bytes += th_shape_bytes(&data->inputs[i]);
    return bytes;
}

uint64_t loader_memory(const split *data)
{
    uint64_t sample = (uint64_t)(input_bytes(data) + split_target_bytes(data));
    return SLOTS * (uint64_t)split_most_samples(data) * sample +
           (uint64_t)(data->rules.window / data->rules.ranks) * sizeof(int64_t);
}

/* Where an input starts in a slot's memory; for `input_count`, where the next slot's does. */
static uint64_t input_offset(const split *data, int input)
{
    int64_t offset = 0;
    for (int i = 0; i < input; i++)
        offset +=
            round_up(split_most_samples(data) * th_shape_bytes(&data->inputs[i]), SLOT_ALIGNMENT);
    return (uint64_t)offset;
}

static uint64_t slot_input_bytes(const loader *feed)
{
    return input_offset(feed->data, feed->data->input_count);
}

void *loader_inputs(const loader *feed, uint64_t *bytes)
{
    *bytes = SLOTS * slot_input_bytes(feed);
    return feed->inputs;
}

static th_status allocate_slot(const loader *feed, slot *place, th_error *error)
{
    uint64_t count = (uint64_t)split_most_samples(feed->data);
    batch *made = &place->batch;
    place->places = memory_new(count * sizeof *place->places);
    place->faults = memory_new(count * sizeof *place->faults);
    place->are_bytes = memory_new(count * sizeof *place->are_bytes);
    made->keys = feed->range.with_keys ? memory_new(count * sizeof *made->keys) : NULL;
    char *first = feed->inputs + (uint64_t)(place - feed->slots) * slot_input_bytes(feed);
    for (int i = 0; i < feed->data->input_count; i++)
        made->inputs[i] = first + input_offset(feed->data, i);
    uint64_t target_bytes = count * (uint64_t)split_target_bytes(feed->data);
    return target_bytes ? memory_large(target_bytes, "a batch", &made->targets, error) : TH_OK;
}

static th_status set_up(loader *feed, th_error *error)
{
    const split *data = feed->data;
    const loader_range range = feed->range;
    feed->range.with_bytes = range.with_bytes && data->input_count == 1 &&
                             pipeline_tabulate(&data->transforms, feed->byte_values);
    TH_TRY(memory_large(SLOTS * slot_input_bytes(feed), "a batch", (void **)&feed->inputs, error));
    for (slot *place = feed->slots; place < feed->slots + SLOTS; place++)
        TH_TRY(allocate_slot(feed, place, error));
    TH_TRY(cache_begin(data->cache, range.helpers + 1, pace_samples(&data->pace, range.first),
                       data->estimates, FETCHED_AHEAD * split_most_samples(data), error));
    announce_epoch(feed, range.first / data->pace.epoch_batches);
    for (int i = 0; i <= range.helpers; i++)
        feed->workers[i] = (worker){.feed = feed, .cursor = i};
    for (; feed->started < range.helpers; feed->started++) {
        worker *helper = &feed->workers[feed->started + 1];
        TH_TRY(thread_start(&helper->thread, "loader", help, helper, error));
    }
    return TH_OK;
}

th_status loader_start(split *data, loader_range range, loader **started, th_error *error)
{
    loader *feed = memory_new(sizeof *feed);
    *feed = (loader){.data = data,
                     .range = range,
                     .sample_bytes = input_bytes(data),
                     .workers = memory_new((size_t)(range.helpers + 1) * sizeof(worker)),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .work_waits = PTHREAD_COND_INITIALIZER,
                     .batch_done = PTHREAD_COND_INITIALIZER,
                     .oldest = range.first,
                     .handed = range.first,
                     .filling = range.first,
                     .planned = range.first};
    th_status status = set_up(feed, error);
    if (status != TH_OK)
        loader_stop(feed);
    *started = status == TH_OK ? feed : NULL;
    return status;
}

static void move_row(char *rows, int64_t bytes, int64_t from, int64_t to)
{
    memcpy(rows + to * bytes, rows + from * bytes, (size_t)bytes);
}

static void move_sample(const loader *feed, batch *made, int64_t from, int64_t to)
{
    const split *data = feed->data;
    for (int i = 0; i < data->input_count; i++)
        move_row(made->inputs[i], th_shape_bytes(&data->inputs[i]), from, to);
    if (made->targets)
        move_row(made->targets, split_target_bytes(data), from, to);
    if (made->keys) {
        char *key = made->keys[to];
        made->keys[to] = made->keys[from];
        made->keys[from] = key;
    }
}

/* Closes the gaps that bad samples leave. */
static th_status finish_batch(const loader *feed, slot *place, th_error *error)
{
    batch *made = &place->batch;
    made->count = 0;
    for (int64_t i = 0; i < place->failed_at; i++) {
        if (place->faults[i]) {
            TH_TRY(split_pass_over(feed->data, place->places[i], place->faults[i], error));
            free(place->faults[i]);
            place->faults[i] = NULL;
        } else if (made->count++ < i) {
            move_sample(feed, made, i, made->count - 1);
            place->are_bytes[made->count - 1] = place->are_bytes[i];
        }
    }
    if (place->status != TH_OK)
        *error = place->error;
    return place->status;
}

/* One sample of floats makes the whole batch floats, and spares later batches the attempt. */
static void settle_bytes(loader *feed, slot *place)
{
    batch *made = &place->batch;
    bool all_are = place->wants_bytes;
    for (int64_t i = 0; i < made->count; i++)
        all_are &= place->are_bytes[i];
    made->byte_values = all_are ? feed->byte_values : NULL;
    if (all_are || !place->wants_bytes)
        return;
    for (int64_t i = 0; i < made->count; i++)
        if (place->are_bytes[i])
            sample_widen(feed->data, feed->byte_values, made->inputs[0] + i * feed->sample_bytes);
    pthread_mutex_lock(&feed->lock);
    feed->range.with_bytes = false;
    pthread_mutex_unlock(&feed->lock);
}

th_status loader_next(loader *feed, const batch **next, th_error *error)
{
    progress_note *wait = cache_progress(feed->data->cache);
    progress_begin(wait, "waiting for the data of [%s]", feed->data->config->section);
    pthread_mutex_lock(&feed->lock);
    feed->oldest = feed->handed++;
    pthread_cond_broadcast(&feed->work_waits);
    slot *place = &feed->slots[feed->oldest % SLOTS];
    while (work_once(&feed->workers[0], feed->handed))
        continue;
    while (place->finished < place->size)
        pthread_cond_wait(&feed->batch_done, &feed->lock);
    pthread_mutex_unlock(&feed->lock);
    progress_end(wait);
    *next = &place->batch;
    th_status status = finish_batch(feed, place, error);
    settle_bytes(feed, place);
    if (status == STATUS_STOPPED && stop_signal())
        th_error_set(error, "%s", stop_signal());
    return rank_sync_exchange_batch(feed->data, status, &place->batch, error);
}

static void free_texts(char **texts, int64_t count)
{
    for (int64_t i = 0; texts && i < count; i++)
        free(texts[i]);
    free(texts);
}

void loader_stop(loader *feed)
{
    if (!feed)
        return;
    pthread_mutex_lock(&feed->lock);
    feed->stopping = true;
    pthread_cond_broadcast(&feed->work_waits);
    pthread_mutex_unlock(&feed->lock);
    cache_interrupt(feed->data->cache);
    for (int i = 1; i <= feed->started; i++)
        pthread_join(feed->workers[i].thread, NULL);
    cache_end(feed->data->cache);
    for (int i = 0; i <= feed->range.helpers; i++)
        scratch_free(&feed->workers[i].memory);
    for (slot *place = feed->slots; place < feed->slots + SLOTS; place++) {
        free_texts(place->faults, split_most_samples(feed->data));
        free_texts(place->batch.keys, split_most_samples(feed->data));
        free(place->are_bytes);
        free(place->places);
        free(place->batch.targets);
    }
    free(feed->inputs);
    order_free(feed->order);
    free(feed->workers);
    free(feed);
}
