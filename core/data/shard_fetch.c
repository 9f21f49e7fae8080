#include "data/shard_fetch.h"

#include "base/checksum.h"
#include "base/status.h"

typedef struct filling {
    shard_fetch *job;
    bool overflowed;
    uint32_t checksum; /* of the inputs and targets: keys may hold the shard's name */
} filling;

static void drop(shard_fetch *job)
{
    shared_cache_drop(job->place->shared, job->index, &job->records, 0);
}

static th_status grow(filling *state, uint64_t bytes, th_error *error)
{
    shard_fetch *job = state->job;
    job->bytes = bytes;
    if (bytes > job->allowed)
        TH_TRY(job->ask_for_room(job->user, bytes, &job->allowed, error));
    state->overflowed |= bytes > job->allowed;
    if (state->overflowed)
        drop(job);
    return TH_OK;
}

static uint32_t add_array(uint32_t checksum, const th_array *array)
{
    return checksum_crc32c(checksum, array->data, (uint64_t)th_shape_bytes(&array->shape));
}

static th_status take(void *user, const source_record *given, th_error *error)
{
    filling *state = user;
    shard_fetch *job = state->job;
    if (*job->cancelled)
        return th_fail(error, STATUS_STOPPED, "stopped");
    if (given->index == 0) {
        job->records.bytes = 0;
        job->bytes = packed_shard_overhead();
        state->checksum = 0;
    }
    for (int i = 0; i < given->input_count; i++)
        state->checksum = add_array(state->checksum, &given->inputs[i]->array);
    if (given->target)
        state->checksum = add_array(state->checksum, &given->target->array);
    TH_TRY(grow(state, job->bytes + packed_shard_record_bytes(given), error));
    if (state->overflowed)
        return TH_OK;
    TH_TRY(shared_cache_make_room(job->place->shared, job->index, job->bytes, error));
    return packed_shard_add(&job->records, given, error);
}

/* The packed shard was sealed by another rank or run. */
static th_status adopt(filling *state, shard *one, th_error *error)
{
    const packed_shard *records = &state->job->records;
    if (one->samples < 0)
        one->samples = packed_shard_count(records);
    if (one->samples != packed_shard_count(records))
        return th_fail(error, TH_INVALID, "[%s] " OTHER_SHARDS,
                       state->job->place->data->config->section);
    state->checksum = packed_shard_checksum(records);
    return grow(state, records->bytes, error);
}

static th_status fill(filling *state, shard *one, th_error *error)
{
    shard_fetch *job = state->job;
    TH_TRY(shared_cache_take(job->place->shared, job->index, job->cancelled, &job->records, error));
    if (job->records.bytes || disk_cache_find(&job->place->files, one, &job->records))
        return adopt(state, one, error);
    TH_TRY(source_read(job->place->data, job->index, take, state, error));
    if (state->overflowed || one->samples == 0)
        return TH_OK;
    TH_TRY(packed_shard_seal(&job->records, one->samples, state->checksum, error));
    shared_cache_publish(job->place->shared, job->index, &job->records);
    disk_cache_keep(&job->place->files, one, &job->records);
    return TH_OK;
}

th_status shard_fetch_run(shard_fetch *job, th_error *error)
{
    shard *one = &job->place->data->shards[job->index];
    filling state = {.job = job};
    int turn = disk_cache_begin_turn(&job->place->files, one, job->cancelled);
    th_status status = fill(&state, one, error);
    disk_cache_end_turn(turn);
    if (status == TH_OK)
        status = source_note_checksum(one, state.checksum, error);
    if (status != TH_OK || one->samples == 0)
        drop(job);
    depot_keep(job->place, job->index, &job->records);
    return status;
}
