#include "pack_shuffle.h"

#include "base/message.h"
#include "base/random.h"
#include "base/thread.h"

#define PLACES (UINT64_C(1) << 63)
#define OVERHEAD_BYTES 32 /* of the allocator and the list, for each sample */

typedef struct shuffle {
    source *data;
    uint64_t key;
    uint64_t limit;
    uint64_t low; /* this pass gathers the places from `low` up to, but without, `high` */
    _Atomic uint64_t high;

    pthread_mutex_t lock; /* over lowering `high`, and what follows */
    LIST(packed_sample *) held;
    uint64_t bytes;
} shuffle;

typedef struct shard_visit {
    shuffle *deck;
    int64_t shard;
    bool begun;
} shard_visit;

static uint64_t cost_of(const packed_sample *one)
{
    return sizeof *one + one->bytes + OVERHEAD_BYTES;
}

static int compare_samples(const void *first, const void *second)
{
    const packed_sample *a = *(packed_sample *const *)first, *b = *(packed_sample *const *)second;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    if (a->shard != b->shard)
        return a->shard < b->shard ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

static void sort_held(shuffle *deck)
{
    if (deck->held.count)
        qsort(deck->held.items, deck->held.count, sizeof *deck->held.items, compare_samples);
}

/* Frees the samples from place `high` on, and all those of the shard `index`, which may be -1. */
static void discard(shuffle *deck, uint64_t high, int64_t index)
{
    size_t kept = 0;
    for (size_t i = 0; i < deck->held.count; i++) {
        packed_sample *one = deck->held.items[i];
        if (one->place < high && one->shard != index) {
            deck->held.items[kept++] = one;
            continue;
        }
        deck->bytes -= cost_of(one);
        free(one);
    }
    deck->held.count = kept;
}

/* Leaves the highest places to a later pass, and frees an eighth so that this is seldom needed. */
static void make_room(shuffle *deck)
{
    sort_held(deck);
    packed_sample *const *items = deck->held.items;
    size_t kept = 1;
    for (uint64_t bytes = cost_of(items[0]); kept < deck->held.count; kept++) {
        bytes += cost_of(items[kept]);
        if (bytes > deck->limit - deck->limit / 8)
            break;
    }
    deck->high = items[kept - 1]->place + 1;
    discard(deck, deck->high, -1);
}

static void hold(shuffle *deck, packed_sample *one)
{
    pthread_mutex_lock(&deck->lock);
    if (one->place < deck->high) {
        *list_add(&deck->held) = one;
        deck->bytes += cost_of(one);
        if (deck->bytes > deck->limit)
            make_room(deck);
    } else {
        free(one);
    }
    pthread_mutex_unlock(&deck->lock);
}

static th_status gather_record(void *user, const source_record *record, th_error *error)
{
    shard_visit *visit = user;
    shuffle *deck = visit->deck;
    if (record->index == 0 && visit->begun) { /* the first reading was damaged */
        pthread_mutex_lock(&deck->lock);
        discard(deck, PLACES, visit->shard);
        pthread_mutex_unlock(&deck->lock);
    }
    visit->begun = true;
    uint64_t place =
        random_bits(random_bits(deck->key, (uint64_t)visit->shard), (uint64_t)record->index) %
        PLACES;
    if (place < deck->low || place >= deck->high)
        return TH_OK;
    packed_sample *one;
    TH_TRY(packed_sample_new(record, &one, error));
    one->place = place;
    one->shard = visit->shard;
    one->row = record->index;
    if (cost_of(one) <= deck->limit) {
        hold(deck, one);
        return TH_OK;
    }
    th_error_set(error, "it takes %s, but [cache] limit leaves %s for shuffling; raise the limit",
                 text_bytes(cost_of(one)).text, text_bytes(deck->limit).text);
    free(one);
    return source_blame(deck->data, visit->shard, record->key, TH_INVALID, error);
}

static th_status gather_shard(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    shuffle *deck = user;
    return source_read(deck->data, index, gather_record, &(shard_visit){deck, index, false}, error);
}

static th_status run_pass(shuffle *deck, shuffle_take take, void *user, th_error *error)
{
    deck->high = PLACES;
    TH_TRY(
        thread_run_tasks(READING_THREADS, deck->data->info.shard_count, gather_shard, deck, error));
    if (deck->low == 0 && deck->high < PLACES)
        message_info("the data does not fit [cache] limit, so it is read about %.0f times",
                     (double)PLACES / (double)deck->high + 0.5);
    sort_held(deck);
    for (size_t i = 0; i < deck->held.count; i++)
        TH_TRY(take(user, deck->held.items[i], error));
    return TH_OK;
}

th_status pack_shuffle(source *data, uint64_t seed, uint64_t memory_bytes, shuffle_take take,
                       void *user, th_error *error)
{
    shuffle deck = {.data = data,
                    .key = random_bits(seed, RANDOM_PACK),
                    .limit = memory_bytes,
                    .lock = PTHREAD_MUTEX_INITIALIZER};
    th_status status = TH_OK;
    for (; deck.low < PLACES && status == TH_OK; deck.low = deck.high) {
        status = run_pass(&deck, take, user, error);
        discard(&deck, 0, -1);
    }
    free(deck.held.items);
    return status;
}
