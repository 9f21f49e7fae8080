#include "train/budget.h"

#include "base/machine.h"
#include "checkpoint/saver.h"

/* The program, its libraries, the logs and the stores' connections. */
#define FIXED_BYTES (160 * MIB)

static uint64_t split_memory(const job *work, const split *data)
{
    if (!job_split(data))
        return 0;
    bool in_memory = !options_text(work->config.cache, "dir");
    return loader_memory(data) + (in_memory ? MIN(data->cache_limit, split_total_bytes(data)) : 0);
}

budget budget_of(const job *work)
{
    const engine *model = &work->engine;
    const uint64_t state = (uint64_t)model->variables.state_floats * sizeof(float);
    budget own = {.least = model->table->memory_needed(model->backend) +
                           split_memory(work, &work->train) + split_memory(work, &work->eval) +
                           state,
                  .snapshots = 1};
    own.most = own.least + FIXED_BYTES;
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
