#include "data/cache.h"

#include "base/status.h"
#include "base/stop.h"
#include "base/thread.h"
#include "data/agenda.h"
#include "data/shard_fetch.h"
#include "ranks/alarm.h"

#include <internal/clock.h>

#define NONE (-1)
#define SIGNAL_POLL_SECONDS 0.05

typedef struct holding {
    packed_shard records; /* without bytes unless it is at hand */
    uint64_t reserved;    /* of the limit, before cache_charge */
    uint64_t bytes;       /* 0 until it has been read */
    int64_t haste;        /* where negative, it is fetched by this in place of its turn */
    int cursors;          /* that are at it */
    bool loading;
    bool is_lacking; /* in use, but not at hand */
    bool failed;     /* ahead of need: it is tried again only for a cursor that waits */
} holding;

typedef struct cursor_state {
    int64_t position; /* NEVER while it has no claim */
    int64_t shard;
    packed_shard view; /* of that shard, where it is parked */
    th_status status;  /* why its shard will not come */
    th_error error;
} cursor_state;

struct cache {
    source *data;
    depot place;
    LIST(pthread_t) fetchers;
    _Atomic bool closing;
    packed_shard peeked;

    pthread_mutex_t lock;
    pthread_cond_t work_waits; /* one fetcher is woken, and if it finds work it wakes the next */
    pthread_cond_t shard_arrived;
    holding *held;
    agenda times;
    ranking wanted; /* the shards to fetch, by their turns */
    ranking spare;  /* those that may go, the one that is needed last first */
    uint64_t limit;
    uint64_t used;
    int loading;
    shard_numbers newly_read;
    progress_note wait;

    /* Of the stream. */
    const uint64_t *estimates;
    cursor_state *cursors;
    int cursor_count;
    int64_t unclaimed; /* the first position that no cursor has had */
    bool short_of_room;
    bool interrupted;
};

static int64_t first_undone(const cache *shards)
{
    int64_t position = shards->unclaimed;
    for (int i = 0; i < shards->cursor_count; i++)
        position = MIN(position, shards->cursors[i].position);
    return position;
}

static int64_t next_use(const cache *shards, int64_t index)
{
    return shards->times.shards[index].next_use;
}

static bool is_needed_now(const cache *shards, int64_t index)
{
    return next_use(shards, index) <= shards->times.now;
}

static bool is_absent(const holding *one)
{
    return !one->records.bytes && !one->loading;
}

/* After any change to a shard's holding or outlook. */
static void rank_shard(void *user, int64_t index)
{
    cache *shards = user;
    holding *one = &shards->held[index];
    bool is_lacking = shards->times.shards[index].in_use && !one->records.bytes;
    if (is_lacking != one->is_lacking) {
        shards->wait.left += is_lacking ? 1 : -1;
        shards->wait.done += one->records.bytes != 0;
        one->is_lacking = is_lacking;
    }
    int64_t turn = shards->times.shards[index].turn;
    if (is_absent(one) && !one->failed && turn != NEVER) {
        ranking_set(&shards->wanted, index, one->haste ? one->haste : turn);
    } else {
        ranking_remove(&shards->wanted, index);
        one->haste = 0;
    }
    if (one->records.bytes && !one->cursors && !is_needed_now(shards, index))
        ranking_set(&shards->spare, index, -next_use(shards, index));
    else
        ranking_remove(&shards->spare, index);
}

uint64_t cache_charge(const cache *shards, uint64_t bytes)
{
    return bytes ? bytes + shards->place.surcharge : 0;
}

static void reserve(cache *shards, holding *one, uint64_t bytes)
{
    shards->used += cache_charge(shards, bytes) - cache_charge(shards, one->reserved);
    one->reserved = bytes;
}

static void give_up(cache *shards, int64_t index)
{
    holding *one = &shards->held[index];
    depot_drop(&shards->place, index, &one->records, shards->times.shards[index].last_use);
    reserve(shards, one, 0);
    rank_shard(shards, index);
}

/* Frees `lacking` bytes, if shards that are next used later than `after` can give that much. */
static bool clear_out(cache *shards, int64_t lacking, int64_t after)
{
    shard_numbers going = {0};
    for (const ranked *latest;
         lacking > 0 && (latest = ranking_first(&shards->spare)) && -latest->key > after;) {
        *list_add(&going) = latest->shard;
        lacking -= (int64_t)cache_charge(shards, shards->held[latest->shard].reserved);
        ranking_remove(&shards->spare, latest->shard);
    }
    for (size_t i = 0; i < going.count; i++)
        if (lacking <= 0)
            give_up(shards, going.items[i]);
        else
            rank_shard(shards, going.items[i]);
    free(going.items);
    return lacking <= 0;
}

/* What is lacking for the shard to have `bytes` reserved; 0 or less where they fit. */
static int64_t shortfall(const cache *shards, int64_t index, uint64_t bytes)
{
    uint64_t slack =
        is_needed_now(shards, index)
            ? 0
            : disk_cache_slack(&shards->place.files, shards->data->info.shard_count, shards->limit);
    uint64_t others = shards->used - cache_charge(shards, shards->held[index].reserved);
    return (int64_t)(others + cache_charge(shards, bytes) + slack - shards->limit);
}

static bool make_room(cache *shards, int64_t index, uint64_t bytes)
{
    return clear_out(shards, shortfall(shards, index, bytes), next_use(shards, index));
}

static th_status refuse_size(const cache *shards, int64_t index, const char *what, th_error *error)
{
    return th_fail(error, TH_INVALID,
                   "%s: %s more than the %s that [%s] has of [cache] limit; raise that limit",
                   shards->data->shards[index].url, what, text_bytes(shards->limit).text,
                   shards->data->config->section);
}

typedef struct loading {
    cache *shards;
    int64_t index;
    bool refused; /* room, once: it is then only measured */
} loading;

static th_status ask_for_room(void *user, uint64_t bytes, uint64_t *allowed, th_error *error)
{
    loading *job = user;
    cache *shards = job->shards;
    holding *one = &shards->held[job->index];
    pthread_mutex_lock(&shards->lock);
    uint64_t roomy = bytes + bytes / 16;
    if (!job->refused && shortfall(shards, job->index, roomy) <= 0)
        reserve(shards, one, roomy);
    else if (!job->refused && make_room(shards, job->index, bytes))
        reserve(shards, one, bytes);
    else
        reserve(shards, one, 0);
    job->refused = one->reserved == 0;
    *allowed = one->reserved;
    th_status status = bytes > shards->limit
                           ? refuse_size(shards, job->index, "this shard alone takes", error)
                           : TH_OK;
    pthread_mutex_unlock(&shards->lock);
    return status;
}

/* It is called with the lock, and lets go of it meanwhile. */
static th_status load(cache *shards, int64_t index, th_error *error)
{
    holding *one = &shards->held[index];
    shard_fetch job = {.place = &shards->place,
                       .index = index,
                       .ask_for_room = ask_for_room,
                       .user = &(loading){shards, index, false},
                       .allowed = one->reserved,
                       .cancelled = &shards->closing};
    one->loading = true;
    shards->loading++;
    rank_shard(shards, index);
    pthread_cond_signal(&shards->work_waits);
    pthread_mutex_unlock(&shards->lock);
    th_status status = shard_fetch_run(&job, error);
    pthread_mutex_lock(&shards->lock);
    one->loading = false;
    shards->loading--;
    one->failed = status != TH_OK;
    if (status == TH_OK ? !one->bytes : shards->data->shards[index].damaged)
        *list_add(&shards->newly_read) = index;
    one->records = job.records;
    one->bytes = status == TH_OK ? job.bytes : 0;
    reserve(shards, one, job.records.bytes);
    rank_shard(shards, index);
    pthread_cond_broadcast(&shards->shard_arrived);
    return status;
}

static void tell_cursors(cache *shards, int64_t index, th_status status, const th_error *error)
{
    for (cursor_state *each = shards->cursors; each < shards->cursors + shards->cursor_count;
         each++)
        if (each->shard == index) {
            each->status = status;
            each->error = *error;
        }
    pthread_cond_broadcast(&shards->shard_arrived);
}

/* What the earliest cursor waits for; else the next of the shards in use, and of as many again. */
static int64_t choose_shard(const cache *shards)
{
    const cursor_state *earliest = NULL;
    for (const cursor_state *each = shards->cursors; each < shards->cursors + shards->cursor_count;
         each++)
        if (each->shard != NONE && each->status == TH_OK && is_absent(&shards->held[each->shard]) &&
            (!earliest || each->position < earliest->position))
            earliest = each;
    if (earliest)
        return earliest->shard;
    const ranked *next = ranking_first(&shards->wanted);
    return next && next->key < shards->times.reach ? next->shard : NONE;
}

/* Whether room that is lacking now for a shard in use will never come: nothing is on its way, and
 * no later cursor holds on to a shard that could go. */
static bool is_stuck(const cache *shards, int64_t index)
{
    for (const cursor_state *each = shards->cursors; each < shards->cursors + shards->cursor_count;
         each++)
        if (each->shard != NONE && shards->held[each->shard].records.bytes &&
            !is_needed_now(shards, each->shard))
            return false;
    return shards->held[index].cursors && is_needed_now(shards, index) && !shards->loading;
}

/* False where there is nothing to do for now. */
static bool fetch_next(cache *shards)
{
    int64_t index = shards->interrupted ? NONE : choose_shard(shards);
    if (index == NONE)
        return false;
    holding *one = &shards->held[index];
    th_error error;
    uint64_t bytes = one->bytes ? one->bytes : MIN(shards->estimates[index], shards->limit);
    shards->short_of_room = !make_room(shards, index, bytes);
    bool stuck = shards->short_of_room && is_stuck(shards, index);
    if (shards->short_of_room && !stuck)
        return false;
    th_status status;
    if (stuck && one->bytes) {
        one->failed = true;
        rank_shard(shards, index);
        status = refuse_size(shards, index, "with this shard, the shuffle window takes", &error);
    } else { /* where it is stuck on an estimate, that may be too high */
        reserve(shards, one, stuck ? 0 : bytes);
        status = load(shards, index, &error);
    }
    if (status != TH_OK)
        tell_cursors(shards, index, status, &error);
    return true;
}

static void *fetch(void *user)
{
    cache *shards = user;
    pthread_mutex_lock(&shards->lock);
    while (!shards->closing)
        if (!fetch_next(shards))
            pthread_cond_wait(&shards->work_waits, &shards->lock);
    pthread_mutex_unlock(&shards->lock);
    return NULL;
}

th_status cache_open(source *data, shared_cache *shared, const options *keys, uint64_t limit,
                     cache **opened, th_error *error)
{
    cache *shards = *opened = memory_new(sizeof *shards);
    *shards = (cache){.data = data,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .work_waits = PTHREAD_COND_INITIALIZER,
                      .shard_arrived = PTHREAD_COND_INITIALIZER,
                      .held = memory_new((size_t)data->info.shard_count * sizeof(holding)),
                      .limit = limit,
                      .wait.unit = "shards"};
    agenda_open(&shards->times, data, rank_shard, shards);
    shared_cache_set_limit(shared, limit);
    return depot_open(&shards->place, data, shared, keys, error);
}

void cache_close(cache *shards)
{
    if (!shards)
        return;
    pthread_mutex_lock(&shards->lock);
    shards->closing = true;
    pthread_cond_broadcast(&shards->work_waits);
    pthread_mutex_unlock(&shards->lock);
    for (size_t i = 0; i < shards->fetchers.count; i++)
        pthread_join(shards->fetchers.items[i], NULL);
    for (int64_t i = 0; i < shards->data->info.shard_count; i++)
        depot_drop(&shards->place, i, &shards->held[i].records, 0);
    packed_shard_free(&shards->peeked);
    depot_close(&shards->place);
    agenda_close(&shards->times);
    ranking_free(&shards->wanted);
    ranking_free(&shards->spare);
    free(shards->fetchers.items);
    free(shards->newly_read.items);
    free(shards->held);
    free(shards);
}

shard_numbers cache_take_newly_read(cache *shards)
{
    pthread_mutex_lock(&shards->lock);
    shard_numbers newly_read = shards->newly_read;
    shards->newly_read = (shard_numbers){0};
    pthread_mutex_unlock(&shards->lock);
    return newly_read;
}

progress_note *cache_progress(cache *shards)
{
    return &shards->wait;
}

th_status cache_read(cache *shards, int64_t index, int64_t rank, th_error *error)
{
    pthread_mutex_lock(&shards->lock);
    shards->times.shards[index].next_use = rank;
    rank_shard(shards, index);
    th_status status = shards->held[index].records.bytes ? TH_OK : load(shards, index, error);
    pthread_mutex_unlock(&shards->lock);
    return status;
}

const packed_shard *cache_peek(cache *shards, int64_t index)
{
    const packed_shard *records = &shards->held[index].records;
    packed_shard_free(&shards->peeked);
    if (records->bytes && !records->data)
        depot_view(&shards->place, index, records->bytes, &shards->peeked, &(th_error){""});
    return records->data ? records : shards->peeked.data ? &shards->peeked : NULL;
}

uint64_t cache_known_bytes(const cache *shards, int64_t index)
{
    return shards->held[index].bytes;
}

void cache_set_limit(cache *shards, uint64_t limit)
{
    pthread_mutex_lock(&shards->lock);
    shards->limit = limit;
    clear_out(shards, (int64_t)(shards->used - limit), NONE);
    shared_cache_set_limit(shards->place.shared, limit);
    pthread_mutex_unlock(&shards->lock);
}

th_status cache_begin(cache *shards, int cursors, int64_t position, const uint64_t *estimates,
                      int64_t ahead, th_error *error)
{
    pthread_mutex_lock(&shards->lock);
    shards->cursors = memory_new((size_t)cursors * sizeof *shards->cursors);
    for (shards->cursor_count = 0; shards->cursor_count < cursors; shards->cursor_count++)
        shards->cursors[shards->cursor_count] = (cursor_state){.position = NEVER, .shard = NONE};
    shards->unclaimed = position;
    shards->estimates = estimates;
    shards->times.ahead = ahead;
    shards->interrupted = false;
    pthread_mutex_unlock(&shards->lock);
    while (shards->fetchers.count < (size_t)shards->data->readers) {
        pthread_t fetcher;
        th_status status = thread_start(&fetcher, "fetch", fetch, shards, error);
        if (status != TH_OK) /* fewer are only slower */
            return shards->fetchers.count ? TH_OK : status;
        *list_add(&shards->fetchers) = fetcher;
    }
    return TH_OK;
}

void cache_expect(cache *shards, shard_uses *uses)
{
    pthread_mutex_lock(&shards->lock);
    agenda_expect(&shards->times, uses, first_undone(shards));
    pthread_cond_signal(&shards->work_waits);
    pthread_mutex_unlock(&shards->lock);
    free(uses->items);
    *uses = (shard_uses){0};
}

void cache_hasten(cache *shards, int64_t position, const sample_place *places, int64_t count)
{
    pthread_mutex_lock(&shards->lock);
    for (int64_t i = 0; i < count && shards->wait.left > 0; i++) {
        holding *one = &shards->held[places[i].shard];
        if (one->is_lacking && !one->haste) {
            one->haste = INT64_MIN + position + i;
            rank_shard(shards, places[i].shard);
        }
    }
    pthread_mutex_unlock(&shards->lock);
}

static void count_cursors(cache *shards, int64_t index, int change)
{
    if (index == NONE)
        return;
    shards->held[index].cursors += change;
    if (is_needed_now(shards, index))
        return;
    rank_shard(shards, index);
    if (shards->short_of_room && !shards->held[index].cursors)
        pthread_cond_signal(&shards->work_waits);
}

static void move_cursor(cache *shards, cursor_state *own, int64_t position, int64_t index)
{
    count_cursors(shards, own->shard, -1);
    count_cursors(shards, index, 1);
    own->position = position;
    own->shard = index;
    own->status = TH_OK;
    if (first_undone(shards) >= shards->times.next_change) {
        agenda_advance(&shards->times, first_undone(shards));
        pthread_cond_signal(&shards->work_waits);
    }
}

void cache_claim(cache *shards, int cursor, int64_t first, int64_t end)
{
    pthread_mutex_lock(&shards->lock);
    shards->unclaimed = end;
    move_cursor(shards, &shards->cursors[cursor], first, NONE);
    pthread_mutex_unlock(&shards->lock);
}

/* Until the cursor's shard is at hand, or its status says why not. */
static void await_shard(cache *shards, cursor_state *own)
{
    while (!shards->held[own->shard].records.bytes && own->status == TH_OK) {
        pthread_cond_signal(&shards->work_waits);
        const struct timespec until = clock_timespec(clock_now() + SIGNAL_POLL_SECONDS);
        pthread_cond_clockwait(&shards->shard_arrived, &shards->lock, CLOCK_MONOTONIC, &until);
        if (shards->interrupted || stop_signal())
            own->status = th_fail(&own->error, STATUS_STOPPED, "stopped");
        else if (alarm_cause())
            own->status = th_fail(&own->error, STATUS_STOPPED, "%s", alarm_cause());
    }
}

/* The same, and maps it if it is parked. It is called with the lock, and lets go of it meanwhile.
 */
static th_status reach_shard(cache *shards, cursor_state *own, th_error *error)
{
    const packed_shard *records = &shards->held[own->shard].records;
    for (await_shard(shards, own); own->status == TH_OK && !records->data;
         await_shard(shards, own)) {
        uint64_t bytes = records->bytes;
        pthread_mutex_unlock(&shards->lock);
        th_status status = depot_view(&shards->place, own->shard, bytes, &own->view, error);
        pthread_mutex_lock(&shards->lock);
        if (status != TH_NOT_FOUND)
            return status;
        if (records->bytes && !records->data)
            give_up(shards, own->shard);
    }
    if (own->status != TH_OK)
        *error = own->error;
    return own->status;
}

th_status cache_get(cache *shards, int cursor, int64_t position, sample_place place, record *found,
                    th_error *error)
{
    cursor_state *own = &shards->cursors[cursor];
    /* The cursor keeps its shard at hand. A GPU's loader would queue for the lock at each sample.
     */
    if (own->shard != place.shard) {
        packed_shard_free(&own->view);
        pthread_mutex_lock(&shards->lock);
        move_cursor(shards, own, position, place.shard);
        th_status status = reach_shard(shards, own, error);
        pthread_mutex_unlock(&shards->lock);
        TH_TRY(status);
    }
    *found = packed_shard_record(own->view.data ? &own->view : &shards->held[place.shard].records,
                                 place.index);
    return TH_OK;
}

void cache_release(cache *shards, int cursor)
{
    packed_shard_free(&shards->cursors[cursor].view);
    pthread_mutex_lock(&shards->lock);
    move_cursor(shards, &shards->cursors[cursor], NEVER, NONE);
    pthread_mutex_unlock(&shards->lock);
}

void cache_interrupt(cache *shards)
{
    pthread_mutex_lock(&shards->lock);
    shards->interrupted = true;
    pthread_cond_broadcast(&shards->shard_arrived);
    pthread_mutex_unlock(&shards->lock);
}

void cache_end(cache *shards)
{
    pthread_mutex_lock(&shards->lock);
    free(shards->cursors);
    shards->cursors = NULL;
    shards->cursor_count = 0;
    agenda_end(&shards->times);
    pthread_mutex_unlock(&shards->lock);
}
