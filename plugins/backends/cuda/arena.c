#include "arena.h"

#define GIB 0x1p30

#define FETCHED_BYTES sizeof(float[TH_FETCHES][TH_FETCH_FLOATS])

/* Of the allocation for the areas from `first` up to `end`. */
static uint64_t bytes_of(const arena *memory, int first, int end)
{
    int64_t bytes = ARENA_ALIGNMENT; /* never 0 */
    for (int area = first; area < end; area++)
        bytes += memory->bytes[area] * (area == AREA_INPUTS ? LANDINGS : 1);
    return (uint64_t)bytes;
}

static uint64_t device_bytes(const arena *memory)
{
    return bytes_of(memory, AREA_STATE, AREA_TABLES) + bytes_of(memory, AREA_TABLES, AREA_COUNT);
}

static uint64_t staging_bytes(const arena *memory)
{
    return ARENA_ALIGNMENT + memory->output_bytes + LANDINGS * memory->bytes[AREA_INPUTS];
}

uint64_t arena_pinned_bytes(const arena *memory)
{
    return staging_bytes(memory) + FETCHED_BYTES;
}

th_status arena_check(const arena *memory, uint64_t available, const char *has, th_error *error)
{
    const uint64_t needed = device_bytes(memory) + SPARE_BYTES;
    if (needed <= available)
        return TH_OK;
    return th_fail(
        error, TH_NO_MEMORY,
        "the run needs %.2f GiB on the GPU, which has %.2f GiB %s; set [run] microbatch, "
        "recompute = true or precision = bf16, or use a smaller model",
        (double)needed / GIB, (double)available / GIB, has);
}

static th_status create_events(arena *memory, th_error *error)
{
    CUDA_TRY(cudaStreamCreateWithFlags, &memory->copy_stream, cudaStreamNonBlocking);
    for (fetch *each = memory->fetches; each < memory->fetches + TH_FETCHES; each++)
        CUDA_TRY(cudaEventCreateWithFlags, &each->arrived, cudaEventDisableTiming);
    for (landing *each = memory->landings; each < memory->landings + LANDINGS; each++) {
        CUDA_TRY(cudaEventCreateWithFlags, &each->arrived, cudaEventDisableTiming);
        CUDA_TRY(cudaEventCreateWithFlags, &each->consumed, cudaEventDisableTiming);
    }
    return TH_OK;
}

static th_status allocate(arena *memory, int first, int end, th_error *error)
{
    CUDA_TRY(cudaMalloc, (void **)&memory->starts[first], bytes_of(memory, first, end));
    memory->held_bytes += bytes_of(memory, first, end);
    for (int area = first + 1; area < end; area++)
        memory->starts[area] = memory->starts[area - 1] + memory->bytes[area - 1];
    return TH_OK;
}

static th_status reserve_lasting(arena *memory, cudaStream_t stream, th_error *error)
{
    TH_TRY(allocate(memory, AREA_STATE, AREA_TABLES, error));
    CUDA_TRY(cudaMallocHost, (void **)&memory->fetches[0].pinned, FETCHED_BYTES);
    for (int i = 1; i < TH_FETCHES; i++)
        memory->fetches[i].pinned = memory->fetches[i - 1].pinned + TH_FETCH_FLOATS;
    CUDA_TRY(cudaMemsetAsync, memory->starts[AREA_STATE], 0,
             memory->bytes[AREA_STATE] + memory->bytes[AREA_GRADIENTS], stream);
    return create_events(memory, error);
}

static void free_moving(arena *memory)
{
    if (memory->pinned_outputs)
        cudaFreeHost(memory->pinned_outputs);
    if (memory->starts[AREA_TABLES])
        cudaFree(memory->starts[AREA_TABLES]);
    memory->pinned_outputs = memory->starts[AREA_TABLES] = NULL;
    memory->held_bytes = bytes_of(memory, AREA_STATE, AREA_TABLES);
}

th_status arena_reserve(arena *memory, cudaStream_t stream, th_error *error)
{
    size_t free_bytes, total_bytes;
    CUDA_TRY(cudaMemGetInfo, &free_bytes, &total_bytes);
    TH_TRY(arena_check(memory, free_bytes + memory->held_bytes, "free", error));
    if (!memory->starts[AREA_STATE])
        TH_TRY(reserve_lasting(memory, stream, error));
    free_moving(memory);
    TH_TRY(allocate(memory, AREA_TABLES, AREA_COUNT, error));
    CUDA_TRY(cudaMallocHost, (void **)&memory->pinned_outputs, staging_bytes(memory));
    for (int i = 0; i < LANDINGS; i++) {
        int64_t offset = i * memory->bytes[AREA_INPUTS];
        memory->landings[i].pinned = memory->pinned_outputs + memory->output_bytes + offset;
        memory->landings[i].on_device = memory->starts[AREA_INPUTS] + offset;
    }
    return TH_OK;
}

th_status arena_pin(arena *memory, void *start, uint64_t bytes, th_error *error)
{
    if (memory->lent) {
        CUDA_TRY(cudaStreamSynchronize, memory->copy_stream);
        CUDA_TRY(cudaHostUnregister, memory->lent);
    }
    th_error refusal;
    bool is_pinned = start && cuda_status(cudaHostRegister(start, bytes, cudaHostRegisterDefault),
                                          "cudaHostRegister", &refusal) == TH_OK;
    memory->lent = is_pinned ? start : NULL;
    memory->lent_bytes = is_pinned ? bytes : 0;
    return TH_OK;
}

bool arena_has_pinned(const arena *memory, const void *address)
{
    return (uintptr_t)address - (uintptr_t)memory->lent < memory->lent_bytes;
}

void arena_free(arena *memory)
{
    th_error ignored;
    arena_pin(memory, NULL, 0, &ignored);
    if (memory->copy_stream) {
        cudaStreamSynchronize(memory->copy_stream);
        cudaStreamDestroy(memory->copy_stream);
    }
    for (int i = 0; i < TH_FETCHES; i++)
        destroy_event(memory->fetches[i].arrived);
    for (int i = 0; i < LANDINGS; i++) {
        destroy_event(memory->landings[i].arrived);
        destroy_event(memory->landings[i].consumed);
    }
    free_moving(memory);
    if (memory->fetches[0].pinned)
        cudaFreeHost(memory->fetches[0].pinned);
    if (memory->starts[AREA_STATE])
        cudaFree(memory->starts[AREA_STATE]);
}
