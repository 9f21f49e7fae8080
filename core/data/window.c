#include "data/window.h"

#define MOST_EPOCHS_TRIED 200
#define MOST_SHARDS_TRIED 100000 /* over those epochs */

/* Of the cache: what all the data may take to be shuffled whole, and what a window may take. As
 * much again is fetched ahead of a window, and the rest is for [eval] and for wrong estimates. */
#define WHOLE_SHARE 0.75
#define WINDOW_SHARE 0.375

static int64_t default_window(const split *data)
{
    double total = (double)split_total_bytes(data);
    double room = (double)data->cache_limit * (double)MIN(data->rules.ranks, data->rules.lanes);
    if (total <= WHOLE_SHARE * room)
        return data->samples;
    int64_t largest = 0; /* a lane holds a whole shard in any case */
    for (int64_t i = 0; i < data->rules.shard_count; i++)
        largest = MAX(largest, data->source.shards[i].samples);
    double fitting = WINDOW_SHARE * room / total * (double)data->samples;
    return MAX((int64_t)fitting, largest * data->rules.lanes);
}

static int compare_ends(const void *left, const void *right)
{
    int64_t a = ((const shard_use *)left)->to;
    int64_t b = ((const shard_use *)right)->to;
    return (a > b) - (a < b);
}

/* The most bytes that are in use at once in an epoch. Each epoch stands for another rank. */
static uint64_t epoch_peak_bytes(const split *data, int64_t epoch)
{
    shard_uses begins = {0};
    shard_uses ends = {0};
    order_rules rules = data->rules;
    rules.rank = epoch % rules.ranks;
    epoch_order *plan = order_new(&rules, epoch);
    order_add_uses(plan, data->samples, 0, &begins);
    order_add_uses(plan, data->samples, 0, &ends);
    order_free(plan);
    if (ends.count)
        qsort(ends.items, ends.count, sizeof *ends.items, compare_ends);
    int *users = memory_new((size_t)data->rules.shard_count * sizeof *users);
    double bytes = 0;
    double peak = 0;
    const shard_use *ending = ends.items;
    for (const shard_use *use = begins.items; use < begins.items + begins.count; use++) {
        for (; ending->to < use->from; ending++)
            bytes -= --users[ending->shard] ? 0 : (double)data->estimates[ending->shard];
        bytes += users[use->shard]++ ? 0 : (double)data->estimates[use->shard];
        peak = fmax(peak, bytes);
    }
    free(users);
    free(begins.items);
    free(ends.items);
    return (uint64_t)fmin(peak, 0x1p62);
}

/* Which shards meet in a window differs by epoch, so several are tried. */
static uint64_t peak_bytes(const split *data)
{
    int64_t work = data->rules.shard_count + data->rules.lanes;
    int64_t epochs = MIN(data->rules.shuffle ? MOST_EPOCHS_TRIED : data->rules.ranks,
                         divide_up(MOST_SHARDS_TRIED, work));
    uint64_t peak = 0;
    for (int64_t epoch = 0; epoch < epochs; epoch++) {
        uint64_t bytes = epoch_peak_bytes(data, epoch);
        peak = MAX(peak, bytes);
    }
    return peak;
}

/* Uneven shards can make the default window too large: it is halved for as long as that helps. */
static void choose_window(split *data)
{
    order_rules *rules = &data->rules;
    rules->window = 1;
    double allowed = fmax((double)peak_bytes(data), WHOLE_SHARE * (double)data->cache_limit);
    rules->window = MIN(default_window(data), data->samples);
    while ((double)peak_bytes(data) > allowed)
        rules->window /= 2;
}

static uint64_t largest_bytes(const split *data)
{
    uint64_t bytes = 0;
    for (int64_t i = 0; i < data->rules.shard_count; i++)
        bytes = MAX(bytes, data->estimates[i]);
    return bytes;
}

th_status window_fit(split *data, th_error *error)
{
    const order_rules *rules = &data->rules;
    if (rules->window <= 0)
        choose_window(data);
    data->window_bytes = peak_bytes(data);
    if (data->window_bytes <= data->cache_limit)
        return TH_OK;
    bool one_shard = data->window_bytes == largest_bytes(data);
    return th_fail(
        error, TH_INVALID,
        "[%s] needs about %s for %s, but has %s of [cache] limit%s; raise that limit, or %s",
        data->config->section, text_bytes(data->window_bytes).text,
        one_shard ? "its largest shard" : "the shards of its shuffle window",
        text_bytes(data->cache_limit).text,
        rules->ranks > 1 ? ", which the ranks of a machine share" : "",
        one_shard ? "use smaller shards"
                  : "start a run with a smaller shuffle_window or fewer lanes");
}
