#include "data/class_counts.h"

#include "base/progress.h"
#include "base/thread.h"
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
    int64_t classes;
    int64_t *counts;
} shard_census;

static th_status count_target(const th_array *target, int64_t classes, int64_t *counts,
                              th_error *error)
{
    const uint32_t type = target->shape.type;
    if (target->form == TH_FORM_ENCODED || (type != TH_INT64 && type != TH_UINT8))
        return th_fail(error, TH_UNSUPPORTED, "its targets are not stored as classes' numbers");
    for (int64_t i = th_shape_count(&target->shape); i-- > 0;) {
        const int64_t label = type == TH_INT64 ? ((const int64_t *)target->data)[i]
                                               : ((const uint8_t *)target->data)[i];
        if (label >= 0 && label < classes)
            counts[label]++;
    }
    return TH_OK;
}

static th_status count_record(void *user, const source_record *one, th_error *error)
{
    const shard_census *own = user;
    if (one->index == 0)
        memset(own->counts, 0, (size_t)own->classes * sizeof *own->counts);
    return count_target(&one->target->array, own->classes, own->counts, error);
}

static th_status read_shard(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    census *all = user;
    shard_census own = {all->classes, memory_new((size_t)all->classes * sizeof *own.counts)};
    th_status status =
        source_read(&all->data->source, all->unread.items[index], count_record, &own, error);
    pthread_mutex_lock(&all->lock);
    for (int64_t k = 0; k < all->classes; k++)
        all->counts[k] += own.counts[k];
    pthread_mutex_unlock(&all->lock);
    free(own.counts);
    progress_step(&all->wait);
    return status;
}

static th_status count_own_shards(census *all, th_error *error)
{
    split *data = all->data;
    for (int64_t index = team_rank(); index < data->rules.shard_count; index += team_count()) {
        const packed_shard *records = cache_peek(data->cache, index);
        if (!records)
            *list_add(&all->unread) = index;
        for (int64_t i = 0; records && i < packed_shard_count(records); i++) {
            const record one = packed_shard_record(records, i);
            TH_TRY(count_target(&one.target, all->classes, all->counts, error));
        }
    }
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
