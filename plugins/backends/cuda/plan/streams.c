/* The order between the two streams, and queueing steps in it. */
#include "plan/plan.h"

#include <stdlib.h>

/* What the side stream reads cannot be reused meanwhile. This bounds it, and so the stream's lag.
 */
#define MOST_HELD_BYTES ((int64_t)256 << 20)

/* What was prepared from the state waits for its reader anyway. */
static int64_t bytes_held_by(const plan *made, const step *aside)
{
    if (aside - made->steps.items < made->preparations)
        return 0;
    const view *operand;
    int64_t bytes = 0;
    for (size_t i = 0; (operand = step_view(aside, i)); i++)
        if (made->values.items[operand->value].area == AREA_WORK)
            bytes += made->values.items[operand->value].bytes;
    return bytes;
}

/* The last step aside that wrote one of its operands, or -1. A value of the work space is written
 * by the step that names it first, and only that step's stream may change it. */
static int32_t last_writer_aside(const plan *made, int32_t index, int32_t *writers)
{
    const step *steps = made->steps.items;
    const view *operand;
    int32_t last = -1;
    for (size_t i = 0; (operand = step_view(&steps[index], i)); i++) {
        int32_t *writer = &writers[operand->value]; /* from 1 */
        if (!*writer && made->values.items[operand->value].area == AREA_WORK)
            *writer = index + 1;
        if (*writer && steps[*writer - 1].is_aside && *writer - 1 > last)
            last = *writer - 1;
    }
    return last;
}

th_status plan_join_streams(plan *made, th_error *error)
{
    int32_t *writers = calloc(made->values.count, sizeof *writers);
    if (!writers)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    step *steps = made->steps.items;
    int32_t oldest = 0, newest = -1; /* aside: none before the one is open, and none is later */
    int64_t held = 0;
    for (int32_t i = 0; i < made->steps.count; i++) {
        const int32_t needed = last_writer_aside(made, i, writers);
        steps[i].awaits = -1;
        if (steps[i].is_aside) {
            steps[i].joined_at = made->steps.count;
            held += bytes_held_by(made, &steps[newest = i]);
            continue;
        }
        for (; oldest <= needed || (held > MOST_HELD_BYTES && oldest < newest); oldest++)
            if (steps[oldest].is_aside) {
                steps[oldest].joined_at = i;
                steps[i].awaits = oldest;
                held -= bytes_held_by(made, &steps[oldest]);
            }
    }
    free(writers);
    return TH_OK;
}

static void bind_views(const plan *running, const step *next, const arena *memory,
                       const th_run *run)
{
    view *operand;
    for (size_t i = 0; (operand = step_view(next, i)); i++) {
        const value *viewed = &running->values.items[operand->value];
        if (viewed->home && !run->accumulate)
            viewed = &running->values.items[viewed->home];
        operand->data = operand->value ? memory->starts[viewed->area] + viewed->offset : NULL;
    }
}

static th_status start_download(const download *op, const arena *memory, const pass *now,
                                th_error *error)
{
    CUDA_TRY(cudaMemcpyAsync, memory->pinned_outputs + op->pinned_offset,
             (const float *)op->from.data + op->first, th_shape_bytes(&op->output->shape),
             cudaMemcpyDeviceToHost, now->stream);
    return TH_OK;
}

th_status plan_queue_step(const plan *running, const arena *memory, const step *next,
                          const pass *now, th_error *error)
{
    bind_views(running, next, memory, now->run);
    th_status status = next->how ? next->how->launch(next->arguments, now, error)
                                 : start_download(next->arguments, memory, now, error);
    if (status != TH_OK && next->node)
        th_error_set(error, "%s: %s", next->node->name, error->message);
    return status;
}

static th_status queue_aside(const plan *running, const arena *memory, step *next, const pass *now,
                             th_error *error)
{
    const compute_stream *side = &now->gpu->streams[SIDE_STREAM];
    CUDA_TRY(cudaEventRecord, now->gpu->fork, now->stream);
    CUDA_TRY(cudaStreamWaitEvent, side->stream, now->gpu->fork, 0);
    TH_TRY(plan_queue_step(running, memory, next,
                           &(pass){now->gpu, side, side->stream, false, now->run}, error));
    if (!next->done)
        CUDA_TRY(cudaEventCreateWithFlags, &next->done, cudaEventDisableTiming);
    CUDA_TRY(cudaEventRecord, next->done, side->stream);
    return TH_OK;
}

th_status plan_queue(plan *running, const arena *memory, span steps, const pass *now,
                     th_error *error)
{
    step *all = running->steps.items;
    const step *last_aside = NULL;
    for (step *next = all + steps.begin; next < all + steps.end; next++) {
        if (next->is_aside) {
            TH_TRY(queue_aside(running, memory, next, now, error));
            last_aside = next;
            continue;
        }
        if (next->awaits >= steps.begin)
            CUDA_TRY(cudaStreamWaitEvent, now->stream, all[next->awaits].done, 0);
        TH_TRY(plan_queue_step(running, memory, next, now, error));
    }
    if (last_aside)
        CUDA_TRY(cudaStreamWaitEvent, now->stream, last_aside->done, 0);
    return TH_OK;
}
