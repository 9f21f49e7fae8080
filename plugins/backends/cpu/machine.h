/* What all plans of one backend share. */
#ifndef CPU_MACHINE_H
#define CPU_MACHINE_H

#include "kernels/kernels.h"
#include "onednn.h"
#include "packed.h"
#include "parallel.h"
#include "sparse.h"

typedef struct machine {
    const th_host *host;
    const kernels *kernels;
    int threads;
    workers *team;  /* of that many, or fewer */
    bool uses_bf16; /* for the factors of matrix products */
    onednn *library;
    sparse_gradients *sparse;
    packed_weights *packed;
    float *state, *gradients, *work; /* NULL until memory is reserved */
} machine;

/* Where a tensor starts during `run`. A temporary's `at` counts from the work space. Not for
 * TH_PLACE_SCALAR. */
static inline float *machine_address(const machine *on, const th_run *run, int64_t place,
                                     int64_t at)
{
    switch (place) {
    case TH_PLACE_STATE:
        return on->state + at;
    case TH_PLACE_GRADIENT:
        return on->gradients + at;
    case TH_PLACE_INPUT:
        return (float *)run->inputs[at];
    case TH_PLACE_OUTPUT:
        return run->outputs[at];
    case PLACE_PACKED:
        return on->packed->memory + at;
    default:
        return on->work + at;
    }
}

#define out_of_memory(error) th_fail(error, TH_NO_MEMORY, "the cpu backend ran out of memory")

#endif
