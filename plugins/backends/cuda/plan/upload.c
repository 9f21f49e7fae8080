/* A run's inputs travel on a stream of their own, while the device is busy with the run before. */
#include "plan/plan.h"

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

static th_status send(const arena *memory, char *to, const char *from, int64_t bytes,
                      th_error *error)
{
    CUDA_TRY(cudaMemcpyAsync, to, from, bytes, cudaMemcpyHostToDevice, memory->copy_stream);
    return TH_OK;
}

static th_status upload_input(const arena *memory, const value *input, const landing *into,
                              const th_run *run, th_error *error)
{
    char *pinned = into->pinned + input->offset, *on_device = into->on_device + input->offset;
    if (input->input == RUN_VALUES) {
        *(run_values *)pinned = (run_values){run->random_key, (uint64_t)run->first_sample};
        return send(memory, on_device, pinned, input->bytes, error);
    }
    if (input->is_scalar) {
        *(float *)pinned = (float)run->scalars[input->input];
        return send(memory, on_device, pinned, input->bytes, error);
    }
    const char *given = run->inputs[input->input];
    if (input->words) {
        link_words(input, (const int64_t *)given, (word_link *)pinned);
        return send(memory, on_device, pinned, input->bytes, error);
    }
    if (arena_has_pinned(memory, given))
        return send(memory, on_device, given, input->bytes, error);
    for (int64_t done = 0; done < input->bytes; done += PIECE_BYTES) {
        int64_t bytes = input->bytes - done < PIECE_BYTES ? input->bytes - done : PIECE_BYTES;
        memcpy(pinned + done, given + done, bytes);
        TH_TRY(send(memory, on_device + done, pinned + done, bytes, error));
    }
    return TH_OK;
}

/* Each sample's bytes lie at the start of the room for its floats. */
static th_status upload_bytes(const plan *running, const arena *memory, const landing *into,
                              const th_run *run, th_error *error)
{
    const extent size = running->image_size;
    const int64_t each = size.channels * size.height * size.width, pitch = each * sizeof(float);
    const int64_t offset = running->values.items[running->image_bytes].offset;
    char *pinned = into->pinned + offset, *on_device = into->on_device + offset;
    const char *given = run->inputs[0];
    memcpy(pinned, run->byte_values, size.channels * BYTE_VALUES * sizeof(float));
    if (arena_has_pinned(memory, given)) {
        CUDA_TRY(cudaMemcpy2DAsync, on_device + BYTE_TABLE_BYTES, each, given, pitch, each,
                 size.batch, cudaMemcpyHostToDevice, memory->copy_stream);
        return send(memory, on_device, pinned, BYTE_TABLE_BYTES, error);
    }
    for (int64_t i = 0; i < size.batch; i++)
        memcpy(pinned + BYTE_TABLE_BYTES + i * each, given + i * pitch, each);
    return send(memory, on_device, pinned, BYTE_TABLE_BYTES + size.batch * each, error);
}

static th_status widen_bytes(const plan *running, const landing *into, pass now, th_error *error)
{
    const extent size = running->image_size;
    char *table = into->on_device + running->values.items[running->image_bytes].offset;
    const widening op = {.bytes.data = table + BYTE_TABLE_BYTES,
                         .values.data = table,
                         .floats.data =
                             into->on_device + running->values.items[running->images].offset,
                         .batch = size.batch,
                         .pixels = size.height * size.width,
                         .channels = size.channels};
    now.starts_early = false; /* it follows a copy */
    return widening_launch(&op, &now, error);
}

th_status plan_upload(const plan *running, arena *memory, const landing *into, const pass *now,
                      th_error *error)
{
    const bool has_bytes = running->images && now->run->byte_values;
    CUDA_TRY(cudaEventSynchronize, into->arrived); /* two runs ago */
    CUDA_TRY(cudaStreamWaitEvent, memory->copy_stream, into->consumed, 0);
    for (int32_t i = 0; i < running->values.count; i++) {
        const value *each = &running->values.items[i];
        if (has_bytes && i == running->images)
            TH_TRY(upload_bytes(running, memory, into, now->run, error));
        else if (each->area == AREA_INPUTS && i != running->image_bytes)
            TH_TRY(upload_input(memory, each, into, now->run, error));
    }
    CUDA_TRY(cudaEventRecord, into->arrived, memory->copy_stream);
    CUDA_TRY(cudaStreamWaitEvent, now->stream, into->arrived, 0);
    memory->starts[AREA_INPUTS] = into->on_device;
    return has_bytes ? widen_bytes(running, into, *now, error) : TH_OK;
}
