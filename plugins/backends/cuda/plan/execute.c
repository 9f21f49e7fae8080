/* Queues a plan's steps. The host waits for the loss only after it has queued the backward pass,
 * and for an update not at all, so the device has work while the next batch is on its way. */
#include "nodes.h"
#include "plan/plan.h"

#include <internal/clock.h>
#include <stdlib.h>
#include <string.h>

#define PIECE_BYTES (4 << 20) /* of a batch: one travels while the next is being pinned */

static void link_words(const value *links, const int64_t *ids, word_link *into)
{
    int32_t *first_rows = links->contents, rows = (int32_t)(links->bytes / sizeof *into);
    for (int32_t row = rows - 1; row >= 0; row--) {
        into[row].next = first_rows[ids[row]];
        first_rows[ids[row]] = row;
    }
    for (int32_t row = 0; row < rows; row++) {
        into[row].is_first = first_rows[ids[row]] == row;
        first_rows[ids[row]] = -1;
    }
}

static th_status upload_input(const value *input, const char *given, const landing *into,
                              cudaStream_t stream, th_error *error)
{
    char *pinned = into->pinned + input->offset;
    if (input->words)
        link_words(input, (const int64_t *)given, (word_link *)pinned);
    for (int64_t done = 0; done < input->bytes; done += PIECE_BYTES) {
        int64_t bytes = input->bytes - done < PIECE_BYTES ? input->bytes - done : PIECE_BYTES;
        if (!input->words)
            memcpy(pinned + done, given + done, bytes);
        CUDA_TRY(cudaMemcpyAsync, into->on_device + input->offset + done, pinned + done, bytes,
                 cudaMemcpyHostToDevice, stream);
    }
    return TH_OK;
}

static th_status upload(const plan *running, arena *memory, const landing *into, const pass *now,
                        th_error *error)
{
    CUDA_TRY(cudaEventSynchronize, into->arrived); /* two runs ago */
    CUDA_TRY(cudaStreamWaitEvent, memory->copy_stream, into->consumed, 0);
    for (int32_t i = 0; i < running->values.count; i++) {
        const value *each = &running->values.items[i];
        if (each->region == REGION_INPUTS)
            TH_TRY(upload_input(each, now->run->inputs[each->input], into, memory->copy_stream,
                                error));
    }
    CUDA_TRY(cudaEventRecord, into->arrived, memory->copy_stream);
    CUDA_TRY(cudaStreamWaitEvent, now->stream, into->arrived, 0);
    memory->starts[REGION_INPUTS] = into->on_device;
    return TH_OK;
}

static void bind_views(const plan *running, const step *next, const arena *memory,
                       const th_run *run)
{
    view *views = next->arguments;
    for (size_t i = 0; i < step_view_count(next); i++) {
        const value *viewed = &running->values.items[views[i].value];
        if (viewed->home && !run->accumulate)
            viewed = &running->values.items[viewed->home];
        views[i].data = views[i].value ? memory->starts[viewed->region] + viewed->offset : NULL;
    }
}

static th_status start_download(const download *op, const arena *memory, const pass *now,
                                th_error *error)
{
    CUDA_TRY(cudaMemcpyAsync, memory->pinned_outputs + op->pinned_offset,
             (const float *)op->from.data + op->first, th_shape_bytes(&op->output->shape),
             cudaMemcpyDeviceToHost, now->stream);
    CUDA_TRY(cudaEventRecord, memory->outputs_arrived, now->stream);
    return TH_OK;
}

static th_status finish_downloads(const plan *running, const arena *memory, const th_run *run,
                                  th_error *error)
{
    for (int32_t i = 0; i < running->steps.count; i++) {
        if (running->steps.items[i].how)
            continue;
        const download *op = running->steps.items[i].arguments;
        CUDA_TRY(cudaEventSynchronize, memory->outputs_arrived);
        memcpy(run->outputs[op->output->at], memory->pinned_outputs + op->pinned_offset,
               th_shape_bytes(&op->output->shape));
    }
    return TH_OK;
}

/* In a timed run, notes when the stream reaches step `index`. */
static th_status mark(plan *running, int32_t index, const pass *now, th_error *error)
{
    if (!now->run->interval)
        return TH_OK;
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

static th_status queue_steps(plan *running, const arena *memory, const pass *now, th_error *error)
{
    const th_run *run = now->run;
    for (int32_t i = 0; i < running->steps.count; i++) {
        const step *next = &running->steps.items[i];
        TH_TRY(mark(running, i, now, error));
        bind_views(running, next, memory, run);
        th_status status = next->how ? next->how->launch(next->arguments, now, error)
                                     : start_download(next->arguments, memory, now, error);
        if (status != TH_OK && next->node)
            th_error_set(error, "%s: %s", next->node->name, error->message);
        TH_TRY(status);
        if (run->gradients_ready && next->gradients_ready >= 0)
            run->gradients_ready(run->listener, next->gradients_ready);
    }
    return mark(running, running->steps.count, now, error);
}

th_status plan_run(plan *running, arena *memory, const pass *now, th_error *error)
{
    const double called = clock_now();
    TH_TRY(indices_check(running->program, now->run, error));
    const landing *into = running->program->kind == TH_PROGRAM_UPDATE
                              ? NULL
                              : &memory->landings[memory->next_landing++ % LANDINGS];
    if (into)
        TH_TRY(upload(running, memory, into, now, error));
    TH_TRY(queue_steps(running, memory, now, error));
    if (into)
        CUDA_TRY(cudaEventRecord, into->consumed, now->stream);
    TH_TRY(finish_downloads(running, memory, now->run, error));
    return now->run->interval ? report_intervals(running, now->run, called, error) : TH_OK;
}
