#include "train/budget.h"

#include "base/machine.h"
#include "base/message.h"
#include "checkpoint/saver.h"

#define FIXED_BYTES (128 * MIB)    /* the program, its libraries, the logs and the connections */
#define UNPACKING_BYTES (16 * MIB) /* of a thread that reads a compressed shard */
#define DECODING_BYTES (96 * MIB)  /* of a thread that prepares a photo of 24 million pixels */
#define MOVING_BYTES (256 * MIB)   /* of frozen weights on their way from a store, or to one */
#define PLAN_BYTES (3 * KIB)       /* for each shard, with the checkpoints that list it */

/* [run] recompute */
enum recompute {
    RECOMPUTE_AUTO,
    RECOMPUTE_ALWAYS,
    RECOMPUTE_NEVER
};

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

static uint64_t least_of_machine(const job *work)
{
    return budget_of(work).least * team_place()->local_count;
}

static enum recompute recompute_setting(const job *work)
{
    return job_split(&work->train) ? options_integer(work->config.run, "recompute")
                                   : RECOMPUTE_NEVER;
}

static th_status refuse(const job *work, uint64_t needed, th_error *error)
{
    const bool could_recompute = job_split(&work->train) && !work->engine.recomputes;
    return th_fail(
        error, TH_INVALID,
        "the run needs %s of memory, and this machine allows %s%s; set [run] %smicrobatch "
        "or a smaller batch_size or [cache] limit, or use smaller images or a smaller model",
        text_bytes(needed).text, text_bytes(machine_memory()).text,
        work->engine.recomputes ? "; recomputing activations is not enough" : "",
        could_recompute ? "recompute = auto, " : "");
}

th_status budget_check(const job *work, th_error *error)
{
    const uint64_t needed = least_of_machine(work);
    return needed <= machine_memory() ? TH_OK : refuse(work, needed, error);
}

bool budget_recomputes_anyway(const job *work)
{
    const enum recompute setting = recompute_setting(work);
    return setting == RECOMPUTE_ALWAYS || (setting == RECOMPUTE_AUTO && work->has_recomputed);
}

/* `before` is what the machine's ranks have needed so far, or 0 where a device was too small. */
static th_status recompute(job *work, uint64_t before, th_error *error)
{
    TH_TRY(engine_recompute(&work->engine, error));
    const uint64_t after = least_of_machine(work), allowed = machine_memory();
    if (after > allowed) /* a backend that reuses no memory needs more than before */
        return refuse(work, before > allowed ? MIN(before, after) : after, error);
    if (before > allowed)
        message_info("recomputing activations, so the run needs %s of memory instead of %s; this "
                     "machine allows %s",
                     text_bytes(after).text, text_bytes(before).text, text_bytes(allowed).text);
    else
        message_info("recomputing activations, since %s has too little memory to store them",
                     before ? "another rank" : "the device");
    return TH_OK;
}

th_status budget_make_room(job *work, th_status opened, th_error *error)
{
    const engine *model = &work->engine;
    if (recompute_setting(work) != RECOMPUTE_AUTO)
        return opened;
    if (model->recomputes) {
        message_info("recomputing activations, as at the run's last start");
        return opened;
    }
    if (opened != TH_OK && (opened != TH_NO_MEMORY || !model->table))
        return opened;
    const uint64_t needed = opened == TH_OK ? least_of_machine(work) : 0;
    bool is_short = opened != TH_OK || needed > machine_memory();
    TH_TRY(team_meet(TH_OK, &is_short, sizeof is_short, error));
    for (int rank = 0; rank < team_count(); rank++)
        is_short |= *(const bool *)team_parcel(rank).data;
    return is_short ? recompute(work, needed, error) : TH_OK;
}
