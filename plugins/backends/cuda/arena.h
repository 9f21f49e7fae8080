/* The device's memory as two allocations, one that lasts and one for the plans, and the pinned
 * memory through which batches reach it. */
#ifndef CUDA_ARENA_H
#define CUDA_ARENA_H

#include "status.h"

#include <stdbool.h>
#include <trainhost/backend.h>

#define ARENA_ALIGNMENT 256

/* Left free: the libraries load their kernels, and NCCL makes its buffers, when they first need
 * them. */
#define SPARE_BYTES ((size_t)512 << 20)

enum area {
    AREA_STATE,
    AREA_GRADIENTS,
    AREA_BLAS,
    /* These move when further plans are reserved. */
    AREA_TABLES, /* written by `reserve` */
    AREA_WORK,   /* which the plans share */
    AREA_INPUTS, /* once for each landing */
    AREA_COUNT
};

/* Runs take turns with the landings, so that one batch travels while another is in use. */
#define LANDINGS 2

typedef struct landing {
    char *pinned, *on_device;
    cudaEvent_t arrived, consumed;
} landing;

typedef struct fetch {
    float *pinned;
    cudaEvent_t arrived;
} fetch;

/* Zeroed, it is empty. The plans raise the sizes, and then it is reserved. */
typedef struct arena {
    int64_t bytes[AREA_COUNT], output_bytes;
    char *starts[AREA_COUNT]; /* that of the inputs is the running plan's landing */
    uint64_t held_bytes;      /* of the device */
    char *pinned_outputs;     /* the start of the pinned memory that moves */
    landing landings[LANDINGS];
    uint32_t next_landing;
    cudaStream_t copy_stream;
    fetch fetches[TH_FETCHES];
    char *lent; /* memory of the host's own, which is pinned */
    uint64_t lent_bytes;
} arena;

static inline int64_t arena_rounded(int64_t bytes)
{
    return (bytes + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
}

uint64_t arena_pinned_bytes(const arena *memory);

/* TH_NO_MEMORY, with advice, unless it fits into `available` bytes, which the GPU `has`. */
th_status arena_check(const arena *memory, uint64_t available, const char *has, th_error *error);

/* The first call clears the state and the gradients in the order of `stream`. A later one replaces
 * the areas that move, which nothing may be using; it keeps them where the new ones would not fit.
 */
th_status arena_reserve(arena *memory, cudaStream_t stream, th_error *error);
void arena_free(arena *memory);

/* th_backend.pin. Memory that the driver will not pin is copied like any other. */
th_status arena_pin(arena *memory, void *start, uint64_t bytes, th_error *error);
bool arena_has_pinned(const arena *memory, const void *address);

#endif
