/* Runs a plan. Launching a small kernel takes the host longer than the device needs for it, so a
 * model's steps are recorded as CUDA graphs and replayed. */
#include "plan/plan.h"

#include <internal/clock.h>
#include <stdlib.h>
#include <string.h>

static void report_gradients(const step *last, const th_run *run)
{
    if (run->gradients_ready && last->gradients_ready >= 0)
        run->gradients_ready(run->listener, last->gradients_ready);
}

/* Notes when the stream reaches step `index`. */
static th_status mark(plan *running, int32_t index, const pass *now, th_error *error)
{
    if (!running->marks &&
        !(running->marks = calloc(running->steps.count + 1, sizeof(cudaEvent_t))))
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    if (!running->marks[index])
        CUDA_TRY(cudaEventCreateWithFlags, &running->marks[index], cudaEventDefault);
    CUDA_TRY(cudaEventRecord, running->marks[index], now->stream);
    return TH_OK;
}

static th_status report_intervals(const plan *running, const th_run *run, double called,
                                  th_error *error)
{
    const cudaEvent_t *marks = running->marks, last = marks[running->steps.count];
    CUDA_TRY(cudaEventSynchronize, last);
    const double ended = clock_now() - called;
    for (int32_t i = 0; i < running->steps.count; i++) {
        const step *each = &running->steps.items[i];
        float milliseconds, before_end;
        CUDA_TRY(cudaEventElapsedTime, &milliseconds, marks[i], marks[i + 1]);
        CUDA_TRY(cudaEventElapsedTime, &before_end, marks[i], last);
        run->interval(run->listener,
                      &(th_interval){.node = each->node,
                                     .method = each->how ? each->how->name : "download",
                                     .start = ended - before_end / 1e3,
                                     .seconds = milliseconds / 1e3});
    }
    return TH_OK;
}

/* One after the other, on one stream. */
static th_status queue_timed(plan *running, const arena *memory, const pass *now, th_error *error)
{
    for (int32_t i = 0; i < running->steps.count; i++) {
        TH_TRY(mark(running, i, now, error));
        TH_TRY(plan_queue_step(running, memory, &running->steps.items[i], now, error));
        report_gradients(&running->steps.items[i], now->run);
    }
    return mark(running, running->steps.count, now, error);
}

static th_status record(plan *running, const arena *memory, span steps, const pass *now,
                        cudaGraphExec_t *result, th_error *error)
{
    cudaGraph_t graph = NULL;
    CUDA_TRY(cudaStreamBeginCapture, now->stream, cudaStreamCaptureModeThreadLocal);
    th_status status = plan_queue(running, memory, steps, now, error);
    cudaError_t ending = cudaStreamEndCapture(now->stream, &graph);
    if (status == TH_OK)
        status = cuda_status(ending, "cudaStreamEndCapture", error);
    if (status == TH_OK)
        status = cuda_status(
            cudaGraphInstantiate(result, graph, cudaGraphInstantiateFlagUseNodePriority),
            "cudaGraphInstantiate", error);
    if (graph)
        cudaGraphDestroy(graph);
    return status;
}

static th_status replay(plan *running, const arena *memory, span steps, int64_t landing_number,
                        const pass *now, th_error *error)
{
    cudaGraphExec_t *graph =
        &running->steps.items[steps.begin]
             .graphs[landing_number][now->run->accumulate != 0][now->run->gradients_ready != NULL];
    if (!*graph)
        TH_TRY(record(running, memory, steps, now, graph, error));
    CUDA_TRY(cudaGraphLaunch, *graph, now->stream);
    return TH_OK;
}

/* The steps from `first` up to the next report that the run wants. */
static span stretch_from(const plan *running, int64_t first, const th_run *run)
{
    span steps = {first, first + 1};
    while (steps.end < running->steps.count &&
           !(run->gradients_ready && running->steps.items[steps.end - 1].gradients_ready >= 0))
        steps.end++;
    return steps;
}

/* The libraries set themselves up in a plan's first run, which is therefore not recorded. Nor is an
 * update: it is a few launches, with the run's scalars among their arguments. */
static th_status queue_all(plan *running, const arena *memory, const landing *into, const pass *now,
                           th_error *error)
{
    for (span steps = {0, 0}; steps.end < running->steps.count;) {
        steps = stretch_from(running, steps.end, now->run);
        TH_TRY(into && running->has_run
                   ? replay(running, memory, steps, into - memory->landings, now, error)
                   : plan_queue(running, memory, steps, now, error));
        report_gradients(&running->steps.items[steps.end - 1], now->run);
    }
    running->has_run = true;
    return TH_OK;
}

static th_status finish_downloads(const plan *running, const arena *memory, const pass *now,
                                  th_error *error)
{
    for (int32_t i = 0; i < running->steps.count; i++) {
        if (running->steps.items[i].how)
            continue;
        const download *op = running->steps.items[i].arguments;
        CUDA_TRY(cudaStreamSynchronize, now->stream);
        memcpy(now->run->outputs[op->output->at], memory->pinned_outputs + op->pinned_offset,
               th_shape_bytes(&op->output->shape));
    }
    return TH_OK;
}

th_status plan_run(plan *running, arena *memory, const device *gpu, const th_run *run,
                   th_error *error)
{
    const double called = clock_now();
    const pass now = {gpu, &gpu->streams[MAIN_STREAM], main_stream(gpu),
                      gpu->starts_early && !run->interval, run};
    TH_TRY(indices_check(running->program, run, error));
    const landing *into = running->program->kind == TH_PROGRAM_UPDATE
                              ? NULL
                              : &memory->landings[memory->next_landing++ % LANDINGS];
    if (into)
        TH_TRY(plan_upload(running, memory, into, &now, error));
    TH_TRY(run->interval ? queue_timed(running, memory, &now, error)
                         : queue_all(running, memory, into, &now, error));
    if (into)
        CUDA_TRY(cudaEventRecord, into->consumed, now.stream);
    TH_TRY(finish_downloads(running, memory, &now, error));
    return run->interval ? report_intervals(running, run, called, error) : TH_OK;
}
