#include "data/class_counts.h"

#include "base/progress.h"
#include "base/thread.h"
#include "data/target.h"
#include "ranks/team.h"

typedef struct census {
    split *data;
    int64_t classes;
    LIST(int64_t) unread; /* shards */
    progress_note wait;
    pthread_mutex_t lock;
    int64_t *counts;
} census;

/* The counts of one shard, which may be read twice. */
typedef struct shard_census {
    const split *data;
    int64_t classes;
    int64_t *counts;
    scratch memory;
} shard_census;

static th_status count_target(shard_census *own, th_array target, th_error *error)
{
    own->memory.used = 0;
    if (own->data->config->target_kind == TH_TARGET_MASK &&
        target_read_mask(own->data, &own->memory, &target, error) != TH_OK)
        return TH_OK; /* the loader reports it, or passes over it */
    if (target.shape.type != TH_INT64)
        return th_fail(error, TH_UNSUPPORTED, "its targets are not stored as classes' numbers");
    const int64_t *labels = target.data;
    for (int64_t i = th_shape_count(&target.shape); i-- > 0;)
        if (labels[i] >= 0 && labels[i] < own->classes && !split_ignores(own->data, labels[i]))
            own->counts[labels[i]]++;
    return TH_OK;
}

static th_status count_record(void *user, const source_record *one, th_error *error)
{
    shard_census *own = user;
    if (one->index == 0)
        memset(own->counts, 0, (size_t)own->classes * sizeof *own->counts);
    return count_target(own, one->target ? one->target->array : (th_array){0}, error);
}

static th_status read_shard(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    census *all = user;
    shard_census own = {all->data, all->classes,
                        .counts = memory_new((size_t)all->classes * sizeof *own.counts)};
    th_status status =
        source_read(&all->data->source, all->unread.items[index], count_record, &own, error);
    pthread_mutex_lock(&all->lock);
    for (int64_t k = 0; k < all->classes; k++)
        all->counts[k] += own.counts[k];
    pthread_mutex_unlock(&all->lock);
    free(own.counts);
    scratch_free(&own.memory);
    progress_step(&all->wait);
    return status;
}

/* Lists the rank's other shards as unread. */
static th_status count_cached_shards(census *all, th_error *error)
{
    split *data = all->data;
    shard_census own = {data, all->classes, .counts = all->counts};
    th_status status = TH_OK;
    for (int64_t index = team_rank(); index < data->rules.shard_count; index += team_count()) {
        const packed_shard *records = cache_peek(data->cache, index);
        if (!records)
            *list_add(&all->unread) = index;
        for (int64_t i = 0; records && i < packed_shard_count(records) && status == TH_OK; i++)
            status = count_target(&own, packed_shard_record(records, i).target, error);
    }
    scratch_free(&own.memory);
    return status;
}

static th_status count_own_shards(census *all, th_error *error)
{
    split *data = all->data;
    TH_TRY(count_cached_shards(all, error));
    if (all->unread.count == 0)
        return TH_OK;
    all->wait = (progress_note){.unit = "shards", .left = (int64_t)all->unread.count};
    progress_begin(&all->wait, "counting the classes of [%s]", data->config->section);
    th_status status =
        thread_run_tasks(data->source.readers, (int64_t)all->unread.count, read_shard, all, error);
    progress_end(&all->wait);
    return status;
}

th_status class_counts_find(split *data, int64_t classes, int64_t *counts, th_error *error)
{
    const th_dataset_info *info = &data->source.info;
    const size_t bytes = (size_t)classes * sizeof *counts;
    memset(counts, 0, bytes);
    if (info->class_counts && data->target.rank == 0) {
        memcpy(counts, info->class_counts, (size_t)MIN(classes, info->classes) * sizeof *counts);
        return TH_OK;
    }
    if (data->config->target_kind == TH_TARGET_CLASSES && data->target.rank > 0 &&
        data->target.dims[0] == classes && !info->is_text)
        return th_fail(error, TH_UNSUPPORTED, "its targets are rows of the classes' weights");
    census all = {data, classes, .lock = PTHREAD_MUTEX_INITIALIZER, .counts = memory_new(bytes)};
    th_status status = team_meet(count_own_shards(&all, error), all.counts, bytes, error);
    for (int rank = 0; rank < team_count() && status == TH_OK; rank++)
        for (int64_t k = 0; k < classes; k++)
            counts[k] += ((const int64_t *)team_parcel(rank).data)[k];
    free(all.unread.items);
    free(all.counts);
    return status;
}
