#include "train/budget.h"

#include "base/machine.h"
#include "checkpoint/saver.h"

#define FIXED_BYTES (128 * MIB)    /* the program, its libraries, the logs and the connections */
#define UNPACKING_BYTES (16 * MIB) /* of a thread that reads a compressed shard */
#define DECODING_BYTES (96 * MIB)  /* of a thread that prepares a photo of 24 million pixels */
#define MOVING_BYTES (256 * MIB)   /* of frozen weights on their way from a store, or to one */
#define PLAN_BYTES (3 * KIB)       /* for each shard, with the checkpoints that list it */

static uint64_t cached_bytes(const split *data)
{
    return MIN(data->cache_limit, split_total_bytes(data));
}

static uint64_t least_of(const job *work, const split *data)
{
    if (!job_split(data))
        return 0;
    return loader_memory(data) + (options_text(work->config.cache, "dir") ? 0 : cached_bytes(data));
}

/* A shard on its way into the cache is held twice, and the cache's files count once they are
 * mapped. */
static uint64_t most_of(const job *work, const split *data)
{
    if (!job_split(data))
        return 0;
    uint64_t largest = 0;
    for (int64_t i = 0; i < data->rules.shard_count; i++)
        largest = MAX(largest, data->estimates[i]);
    const uint64_t reading =
        (uint64_t)data->source.readers * (2 * largest + MIN(largest, UNPACKING_BYTES));
    const uint64_t decoding =
        data->config->decoder ? (uint64_t)(job_loader_threads(work) + 1) * DECODING_BYTES : 0;
    return loader_memory(data) + cached_bytes(data) + source_reading_bytes(&data->source) +
           reading + decoding + (uint64_t)data->rules.shard_count * PLAN_BYTES;
}

budget budget_of(const job *work)
{
    const engine *model = &work->engine;
    const uint64_t base = (uint64_t)model->variables.base_floats * sizeof(float);
    const uint64_t state =
        (uint64_t)model->variables.state_floats * sizeof(float) - base; /* saved */
    /* A loaded model has its first weights, and until the run has a copy also their file. */
    const uint64_t backend =
        model->table->memory_needed(model->backend) + 2 * work->config.model_file.bytes;
    budget own = {.least =
                      backend + state + least_of(work, &work->train) + least_of(work, &work->eval),
                  .most = backend + state + most_of(work, &work->train) +
                          most_of(work, &work->eval) + FIXED_BYTES + MIN(base, MOVING_BYTES),
                  .snapshots = 1};
    const uint64_t ranks = team_place()->local_count;
    uint64_t all = own.most * ranks - state * (ranks - 1); /* only the leader saves */
    const int wanted = options_integer(work->config.checkpoint, "async") ? MOST_SNAPSHOTS : 1;
    for (; own.snapshots < wanted && (all += state) <= machine_memory(); own.snapshots++)
        own.most += state;
    return own;
}

th_status budget_check(const job *work, th_error *error)
{
    uint64_t needed = budget_of(work).least * team_place()->local_count;
    if (needed <= machine_memory())
        return TH_OK;
    return th_fail(
        error, TH_INVALID,
        "the run needs %s of memory, and this machine allows %s; set [run] microbatch "
        "or a smaller batch_size or [cache] limit, or use smaller images or a smaller model",
        text_bytes(needed).text, text_bytes(machine_memory()).text);
}
