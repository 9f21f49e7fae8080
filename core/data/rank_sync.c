#include "data/rank_sync.h"

#include "ranks/team.h"

/* A parcel is a head, the shards' reports, and the numbers of the bad samples. */
typedef struct head {
    int64_t samples; /* in the rank's part of the batch */
    int64_t shards;
} head;

typedef struct report {
    int64_t index;
    int64_t samples;
    int64_t checksum; /* NO_CHECKSUM for a damaged shard */
} report;

static buffer write_parcel(split *data, int64_t samples)
{
    shard_numbers read = cache_take_newly_read(data->cache);
    buffer own = {0};
    buffer_add(&own, &(head){samples, (int64_t)read.count}, sizeof(head));
    for (size_t i = 0; i < read.count; i++) {
        const shard *one = &data->source.shards[read.items[i]];
        const report about = {read.items[i], one->samples,
                              one->damaged ? NO_CHECKSUM : one->checksum};
        buffer_add(&own, &about, sizeof about);
    }
    free(read.items);
    for (size_t i = data->bad_told; i < data->bad.count; i++)
        buffer_add(&own, &data->bad.items[i], sizeof(int64_t));
    return own;
}

static th_status take_report(split *data, const report *about, th_error *error)
{
    if (about->index >= data->rules.shard_count)
        return th_fail(error, TH_INVALID, "[%s] " OTHER_SHARDS, data->config->section);
    shard *one = &data->source.shards[about->index];
    one->damaged = about->checksum == NO_CHECKSUM;
    if (one->damaged)
        return TH_OK;
    if (one->samples < 0)
        one->samples = about->samples;
    return source_note_checksum(one, (uint32_t)about->checksum, error);
}

static th_status read_parcel(split *data, parcel theirs, th_error *error)
{
    const head *first = theirs.data;
    const report *reports = (const report *)(first + 1);
    for (int64_t i = 0; i < first->shards; i++)
        TH_TRY(take_report(data, &reports[i], error));
    const char *end = (const char *)theirs.data + theirs.bytes;
    for (const int64_t *bad = (const int64_t *)(reports + first->shards); (const char *)bad < end;
         bad++)
        TH_TRY(
            split_note_bad(data, *bad, "the ranks together have met too many bad samples", error));
    return TH_OK;
}

static void place_part(batch *part)
{
    part->before = part->total = part->most = 0;
    for (int rank = 0; rank < team_count(); rank++) {
        int64_t samples = ((const head *)team_parcel(rank).data)->samples;
        part->before += rank < team_rank() ? samples : 0;
        part->total += samples;
        part->most = MAX(part->most, samples);
    }
}

th_status rank_sync_exchange_batch(split *data, th_status status, batch *part, th_error *error)
{
    buffer own = write_parcel(data, part->count);
    progress_note wait = {0};
    progress_begin(&wait, "waiting for the other ranks, at the data of [%s]",
                   data->config->section);
    status = team_meet(status, own.data, own.bytes, error);
    progress_end(&wait);
    if (status == TH_OK)
        place_part(part);
    bool any = false;
    th_status taken = TH_OK;
    th_error objection;
    for (int rank = 0; rank < team_count() && taken == TH_OK; rank++) {
        any |= team_parcel(rank).bytes > sizeof(head);
        if (team_parcel(rank).bytes > sizeof(head) && rank != team_rank())
            taken = read_parcel(data, team_parcel(rank), &objection);
    }
    data->bad_told = data->bad.count;
    free(own.data);
    if (status != TH_OK || !any)
        return status;
    if (taken != TH_OK)
        *error = objection;
    return team_agree(taken, error); /* not every rank need object */
}

th_status rank_sync_exchange(split *data, th_status status, th_error *error)
{
    return rank_sync_exchange_batch(data, status, &(batch){0}, error);
}
