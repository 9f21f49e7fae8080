#include "data/cache.h"

#include "base/status.h"
#include "base/stop.h"
#include "base/thread.h"
#include "data/intake.h"
#include "ranks/alarm.h"

#include <internal/clock.h>

#define NEVER INT64_MAX
#define NONE (-1)
#define SIGNAL_POLL_SECONDS 0.05

typedef struct holding {
    stock records; /* empty unless it is at hand */
    bool loading;
    bool failed;       /* ahead of need: it is tried again only for a cursor that waits */
    uint64_t reserved; /* of the limit */
    uint64_t bytes;    /* 0 until it has been read */
    int64_t next_use;  /* a position, which for a shard in use has passed; or a rank */
    int64_t last_use;  /* where its last use ended */
    int cursors;       /* that are at it */
} holding;

typedef struct cursor_state {
    int64_t position; /* NEVER while it has no claim */
    int64_t shard;
    th_status status; /* why its shard will not come */
    th_error error;
} cursor_state;

struct cache {
    source *data;
    shelf files;
    commons *shared;
    LIST(pthread_t) fetchers;
    _Atomic bool closing;

    pthread_mutex_t lock;
    pthread_cond_t work_waits;
    pthread_cond_t shard_arrived;
    holding *held;
    uint64_t limit;
    uint64_t used;
    int loading;
    shard_numbers news;

    /* Of the stream. */
    const uint64_t *estimates;
    int64_t ahead;
    shard_uses uses;
    cursor_state *cursors;
    int cursor_count;
    int64_t unclaimed; /* the first position that no cursor has had */
    int64_t now;       /* the first that is not done, as of the last review; NONE between streams */
    int64_t next_review; /* where a use begins or ends */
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

/* Drops the uses that are over, and finds each shard's next. */
static void review(cache *shards)
{
    shards->now = first_undone(shards);
    shards->next_review = NEVER;
    for (int64_t i = 0; i < shards->data->info.shard_count; i++)
        shards->held[i].next_use = NEVER;
    size_t kept = 0;
    for (size_t i = 0; i < shards->uses.count; i++) {
        const shard_use use = shards->uses.items[i];
        if (use.to < shards->now) {
            shards->held[use.shard].last_use = use.to;
            continue;
        }
        shards->uses.items[kept++] = use;
        shards->held[use.shard].next_use = MIN(shards->held[use.shard].next_use, use.from);
        shards->next_review =
            MIN(shards->next_review, use.from > shards->now ? use.from : use.to + 1);
    }
    shards->uses.count = kept;
    pthread_cond_broadcast(&shards->work_waits);
}

static void reserve(cache *shards, holding *one, uint64_t bytes)
{
    shards->used += bytes - one->reserved;
    one->reserved = bytes;
}

static bool may_go(const cache *shards, const holding *one, int64_t after)
{
    return one->records.data && !one->cursors && one->next_use > MAX(after, shards->now);
}

/* Makes `bytes` free, if shards that are next used later than `after` can give that much. */
static bool make_room(cache *shards, uint64_t bytes, int64_t after)
{
    holding *end = shards->held + shards->data->info.shard_count;
    uint64_t staying = shards->used;
    for (holding *each = shards->held; each < end && staying + bytes > shards->limit; each++)
        staying -= may_go(shards, each, after) ? each->reserved : 0;
    if (staying + bytes > shards->limit)
        return false;
    while (shards->used + bytes > shards->limit) {
        holding *latest = NULL;
        for (holding *each = shards->held; each < end; each++)
            if (may_go(shards, each, after) && (!latest || each->next_use > latest->next_use))
                latest = each;
        if (!latest)
            return false;
        commons_drop(shards->shared, latest - shards->held, &latest->records, latest->last_use);
        reserve(shards, latest, 0);
    }
    return true;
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
    if (!job->refused && shards->used - one->reserved + roomy <= shards->limit)
        reserve(shards, one, roomy);
    else if (!job->refused && make_room(shards, bytes - one->reserved, one->next_use))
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
    intake job = {.data = shards->data,
                  .files = &shards->files,
                  .shared = shards->shared,
                  .index = index,
                  .ask_for_room = ask_for_room,
                  .user = &(loading){shards, index, false},
                  .allowed = one->reserved,
                  .cancelled = &shards->closing};
    one->loading = true;
    shards->loading++;
    pthread_mutex_unlock(&shards->lock);
    th_status status = intake_run(&job, error);
    pthread_mutex_lock(&shards->lock);
    one->loading = false;
    shards->loading--;
    one->failed = status != TH_OK;
    if (status == TH_OK ? !one->bytes : shards->data->shards[index].damaged)
        *list_add(&shards->news) = index;
    one->records = job.records;
    one->bytes = status == TH_OK ? job.bytes : 0;
    reserve(shards, one, job.records.bytes);
    pthread_cond_broadcast(&shards->work_waits);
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

static bool is_wanted(const cache *shards, int64_t index)
{
    const holding *one = &shards->held[index];
    return !one->records.data && !one->loading;
}

/* What the earliest cursor waits for; else the next of the shards in use, and of as many again. */
static int64_t choose_shard(const cache *shards)
{
    const cursor_state *earliest = NULL;
    for (const cursor_state *each = shards->cursors; each < shards->cursors + shards->cursor_count;
         each++)
        if (each->shard != NONE && each->status == TH_OK && is_wanted(shards, each->shard) &&
            (!earliest || each->position < earliest->position))
            earliest = each;
    if (earliest)
        return earliest->shard;
    int64_t current = 0;
    int64_t beyond = 0;
    for (size_t i = 0; i < shards->uses.count && beyond < MAX(current, shards->ahead); i++) {
        const shard_use *use = &shards->uses.items[i];
        if (is_wanted(shards, use->shard) && !shards->held[use->shard].failed)
            return use->shard;
        *(use->from <= shards->now ? &current : &beyond) +=
            shards->data->shards[use->shard].samples;
    }
    return NONE;
}

/* Whether room that is lacking now for a shard in use will never come: nothing is on its way, and
 * no later cursor holds on to a shard that could go. */
static bool is_stuck(const cache *shards, int64_t index)
{
    for (int64_t i = 0; i < shards->data->info.shard_count; i++)
        if (shards->held[i].records.data && shards->held[i].cursors &&
            shards->held[i].next_use > shards->now)
            return false;
    return shards->held[index].cursors && shards->held[index].next_use <= shards->now &&
           !shards->loading;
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
    shards->short_of_room = !make_room(shards, bytes, one->next_use);
    bool stuck = shards->short_of_room && is_stuck(shards, index);
    if (shards->short_of_room && !stuck)
        return false;
    th_status status;
    if (stuck && one->bytes) {
        one->failed = true;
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

th_status cache_open(source *data, commons *shared, const options *keys, uint64_t limit,
                     cache **opened, th_error *error)
{
    cache *shards = *opened = memory_new(sizeof *shards);
    *shards = (cache){.data = data,
                      .shared = shared,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .work_waits = PTHREAD_COND_INITIALIZER,
                      .shard_arrived = PTHREAD_COND_INITIALIZER,
                      .held = memory_new((size_t)data->info.shard_count * sizeof(holding)),
                      .limit = limit,
                      .now = NONE};
    commons_set_limit(shared, limit);
    return shelf_open(&shards->files, keys, data, error);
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
        commons_drop(shards->shared, i, &shards->held[i].records, 0);
    shelf_close(&shards->files);
    free(shards->fetchers.items);
    free(shards->uses.items);
    free(shards->news.items);
    free(shards->held);
    free(shards);
}

shard_numbers cache_take_news(cache *shards)
{
    pthread_mutex_lock(&shards->lock);
    shard_numbers news = shards->news;
    shards->news = (shard_numbers){0};
    pthread_mutex_unlock(&shards->lock);
    return news;
}

th_status cache_read(cache *shards, int64_t index, int64_t rank, th_error *error)
{
    holding *one = &shards->held[index];
    pthread_mutex_lock(&shards->lock);
    one->next_use = rank;
    th_status status = one->records.data ? TH_OK : load(shards, index, error);
    pthread_mutex_unlock(&shards->lock);
    return status;
}

const stock *cache_peek(const cache *shards, int64_t index)
{
    return shards->held[index].records.data ? &shards->held[index].records : NULL;
}

uint64_t cache_known_bytes(const cache *shards, int64_t index)
{
    return shards->held[index].bytes;
}

void cache_set_limit(cache *shards, uint64_t limit)
{
    pthread_mutex_lock(&shards->lock);
    shards->limit = limit;
    make_room(shards, 0, NONE);
    commons_set_limit(shards->shared, limit);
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
    shards->ahead = ahead;
    shards->interrupted = false;
    pthread_mutex_unlock(&shards->lock);
    while ((int64_t)shards->fetchers.count < MIN(READING_THREADS, shards->data->info.shard_count)) {
        pthread_t fetcher;
        TH_TRY(thread_start(&fetcher, "fetch", fetch, shards, error));
        *list_add(&shards->fetchers) = fetcher;
    }
    return TH_OK;
}

void cache_expect(cache *shards, shard_uses *uses)
{
    pthread_mutex_lock(&shards->lock);
    for (size_t i = 0; i < uses->count; i++)
        *list_add(&shards->uses) = uses->items[i];
    review(shards);
    pthread_mutex_unlock(&shards->lock);
    free(uses->items);
    *uses = (shard_uses){0};
}

static void move_cursor(cache *shards, cursor_state *own, int64_t position, int64_t index)
{
    if (own->shard != NONE && --shards->held[own->shard].cursors == 0 && shards->short_of_room &&
        shards->held[own->shard].next_use > shards->now)
        pthread_cond_signal(&shards->work_waits);
    if (index != NONE)
        shards->held[index].cursors++;
    own->position = position;
    own->shard = index;
    own->status = TH_OK;
    if (first_undone(shards) >= shards->next_review)
        review(shards);
}

void cache_claim(cache *shards, int cursor, int64_t first, int64_t end)
{
    pthread_mutex_lock(&shards->lock);
    shards->unclaimed = end;
    move_cursor(shards, &shards->cursors[cursor], first, NONE);
    pthread_mutex_unlock(&shards->lock);
}

th_status cache_get(cache *shards, int cursor, int64_t position, sample_place place, record *found,
                    th_error *error)
{
    const holding *one = &shards->held[place.shard];
    cursor_state *own = &shards->cursors[cursor];
    /* The cursor keeps its shard at hand. A GPU's loader would queue for the lock at each sample.
     */
    if (own->shard == place.shard && own->status == TH_OK) {
        *found = stock_record(&one->records, place.index);
        return TH_OK;
    }
    pthread_mutex_lock(&shards->lock);
    move_cursor(shards, own, position, place.shard);
    while (!one->records.data && own->status == TH_OK) {
        pthread_cond_signal(&shards->work_waits);
        const struct timespec until = clock_timespec(clock_now() + SIGNAL_POLL_SECONDS);
        pthread_cond_clockwait(&shards->shard_arrived, &shards->lock, CLOCK_MONOTONIC, &until);
        if (shards->interrupted || stop_signal())
            own->status = th_fail(&own->error, STATUS_STOPPED, "stopped");
        else if (alarm_cause())
            own->status = th_fail(&own->error, STATUS_STOPPED, "%s", alarm_cause());
    }
    th_status status = own->status;
    if (status == TH_OK)
        *found = stock_record(&one->records, place.index);
    else
        *error = own->error;
    pthread_mutex_unlock(&shards->lock);
    return status;
}

void cache_release(cache *shards, int cursor)
{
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
    shards->uses.count = 0;
    shards->now = NONE;
    pthread_mutex_unlock(&shards->lock);
}
