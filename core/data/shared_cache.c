/* One sparse file: a ledger, and then a region for each shard. There is no lock, so a rank that
 * hangs holds up only those that wait for its shard. */
#include "data/shared_cache.h"

#include "base/status.h"
#include "data/ranking.h"
#include "ranks/neighbours.h"
#include "ranks/team.h"

#include <errno.h>
#include <fcntl.h>
#include <internal/clock.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define REGION_BYTES (INT64_C(1) << 39)
#define TURN_POLL_SECONDS 0.002
#define ACCOUNTS_PER_DISCARD 256 /* that may be searched, on average */

enum {
    BUSY = -1,
    ABSENT,
    UNUSED
}; /* each rank that has it adds 1 to UNUSED */

typedef struct account {
    _Atomic int64_t state;
    _Atomic int64_t last_use;
    _Atomic uint64_t bytes; /* set by the rank that has made it BUSY */
} account;

typedef struct ledger {
    _Atomic uint64_t limit;
    _Atomic uint64_t bytes;
    _Atomic int64_t end; /* of the accounts that were ever used */
    account accounts[MAX_SHARDS];
} ledger;

struct shared_cache {
    int file;
    ledger *book;
    uint64_t own_limit;
    uint64_t surcharge;

    pthread_mutex_t lock; /* of this rank alone */
    ranking unused;       /* by `last_use`: what the last search found, and this rank has dropped */
    int64_t until_search; /* discards */
};

static off_t region_of(int64_t index)
{
    return (index + 1) * REGION_BYTES;
}

static void *map(int file, off_t offset, uint64_t bytes)
{
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    return data == MAP_FAILED ? NULL : data;
}

static th_status refuse_mapping(th_error *error)
{
    return th_fail(error, TH_NO_MEMORY, "no memory for the shards (%s); lower [cache] limit",
                   strerror(errno));
}

th_status shared_cache_open(const split_config *config, const options *keys, shared_cache **opened,
                            th_error *error)
{
    *opened = NULL;
    const char *purpose =
        options_text(keys, "dir") ? NULL : options_text(config->dataset.options, "source");
    int file;
    TH_TRY(neighbours_share_memory(purpose, (uint64_t)region_of(MAX_SHARDS), &file, error));
    if (file < 0)
        return TH_OK;
    ledger *book = map(file, 0, sizeof *book);
    if (!book) {
        th_status status = refuse_mapping(error);
        close(file);
        return status;
    }
    *opened = memory_new(sizeof **opened);
    **opened = (shared_cache){.file = file, .book = book, .lock = PTHREAD_MUTEX_INITIALIZER};
    return TH_OK;
}

void shared_cache_close(shared_cache *shared)
{
    if (!shared)
        return;
    munmap(shared->book, sizeof *shared->book);
    close(shared->file);
    ranking_free(&shared->unused);
    free(shared);
}

static bool change_state(account *one, int64_t from, int64_t to)
{
    return atomic_compare_exchange_strong(&one->state, &from, to);
}

static uint64_t charge(const shared_cache *shared, uint64_t bytes)
{
    return bytes ? bytes + shared->surcharge : 0;
}

static void set_bytes(shared_cache *shared, int64_t index, uint64_t bytes)
{
    uint64_t before = atomic_exchange(&shared->book->accounts[index].bytes, bytes);
    shared->book->bytes += charge(shared, bytes) - charge(shared, before);
}

/* Of a BUSY shard: gives back all but its first `bytes`. */
static void cut(shared_cache *shared, int64_t index, uint64_t bytes)
{
    fallocate(shared->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              region_of(index) + (off_t)bytes, REGION_BYTES - (off_t)bytes);
    set_bytes(shared, index, bytes);
}

static void discard(shared_cache *shared, int64_t index)
{
    cut(shared, index, 0);
    shared->book->accounts[index].state = ABSENT;
}

static void search_unused(shared_cache *shared)
{
    const ledger *book = shared->book;
    int64_t end = book->end;
    for (int64_t index = 0; index < end; index++)
        if (book->accounts[index].state == UNUSED)
            ranking_set(&shared->unused, index, book->accounts[index].last_use);
        else
            ranking_remove(&shared->unused, index);
    shared->until_search = end / ACCOUNTS_PER_DISCARD;
}

/* The earliest shard that may be unused, or -1. */
static int64_t take_unused(shared_cache *shared)
{
    pthread_mutex_lock(&shared->lock);
    if (shared->until_search-- == 0 || !ranking_first(&shared->unused))
        search_unused(shared);
    const ranked *earliest = ranking_first(&shared->unused);
    int64_t index = earliest ? earliest->shard : -1;
    if (earliest)
        ranking_remove(&shared->unused, index);
    pthread_mutex_unlock(&shared->lock);
    return index;
}

static void keep_limit(shared_cache *shared)
{
    ledger *book = shared->book;
    for (int64_t index; book->bytes > book->limit && (index = take_unused(shared)) >= 0;)
        if (change_state(&book->accounts[index], UNUSED, BUSY))
            discard(shared, index);
}

void shared_cache_set_limit(shared_cache *shared, uint64_t limit)
{
    if (!shared)
        return;
    shared->book->limit += limit - shared->own_limit;
    shared->own_limit = limit;
    keep_limit(shared);
}

void shared_cache_set_surcharge(shared_cache *shared, uint64_t bytes)
{
    if (shared)
        shared->surcharge = bytes;
}

/* Makes an ABSENT shard BUSY, or counts this rank among those that have it. */
static th_status await_turn(account *one, const _Atomic bool *cancelled, th_error *error)
{
    for (double deadline = clock_now() + team_timeout();;) {
        int64_t state = one->state;
        if (state != BUSY && change_state(one, state, state == ABSENT ? BUSY : state + 1))
            return TH_OK;
        if (*cancelled)
            return th_fail(error, STATUS_STOPPED, "stopped");
        if (clock_now() > deadline)
            return th_fail(error, STATUS_RANK_LOST,
                           "another rank has been fetching a shard for longer than [run] "
                           "rank_timeout");
        clock_sleep(TURN_POLL_SECONDS);
    }
}

static void let_go(shared_cache *shared, int64_t index, int64_t last_use)
{
    account *one = &shared->book->accounts[index];
    one->last_use = last_use;
    if (one->state == BUSY) {
        discard(shared, index);
        return;
    }
    one->state--;
    pthread_mutex_lock(&shared->lock);
    ranking_set(&shared->unused, index, last_use);
    pthread_mutex_unlock(&shared->lock);
}

th_status shared_cache_view(const shared_cache *shared, int64_t index, packed_shard *view,
                            th_error *error)
{
    uint64_t bytes = shared->book->accounts[index].bytes;
    uint64_t mapped = MAX(bytes, 1); /* a packed shard grows by remapping */
    char *data = map(shared->file, region_of(index), mapped);
    if (!data)
        return refuse_mapping(error);
    *view = (packed_shard){.data = data, .bytes = bytes, .mapped = mapped};
    return TH_OK;
}

th_status shared_cache_take(shared_cache *shared, int64_t index, const _Atomic bool *cancelled,
                            packed_shard *records, th_error *error)
{
    if (!shared)
        return TH_OK;
    ledger *book = shared->book;
    for (int64_t end = book->end; end <= index;)
        atomic_compare_exchange_strong(&book->end, &end, index + 1);
    TH_TRY(await_turn(&book->accounts[index], cancelled, error));
    th_status status = shared_cache_view(shared, index, records, error);
    if (status != TH_OK)
        let_go(shared, index, 0);
    return status;
}

th_status shared_cache_make_room(shared_cache *shared, int64_t index, uint64_t bytes,
                                 th_error *error)
{
    if (!shared)
        return TH_OK;
    if (bytes > REGION_BYTES)
        return th_fail(error, TH_INVALID, "a shard takes more than %s; use smaller shards",
                       text_bytes(REGION_BYTES).text);
    if (bytes > shared->book->accounts[index].bytes) /* a second reading starts from nothing */
        set_bytes(shared, index, bytes);
    keep_limit(shared);
    return TH_OK;
}

void shared_cache_publish(shared_cache *shared, int64_t index, const packed_shard *records)
{
    if (!shared)
        return;
    cut(shared, index, records->bytes);
    shared->book->accounts[index].state = UNUSED + 1;
}

void shared_cache_drop(shared_cache *shared, int64_t index, packed_shard *records, int64_t last_use)
{
    bool taken = shared && (records->data || records->bytes);
    packed_shard_free(records);
    if (!taken)
        return;
    let_go(shared, index, last_use);
    keep_limit(shared);
}
