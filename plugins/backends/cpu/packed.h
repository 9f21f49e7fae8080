/* Packed weights that are kept from one run to the next.
 *
 * The optimizer's pass packs each piece of a weight as soon as it has updated it, while that is in
 * the cache. Whatever else changes the weight leaves its copies stale, and the next plan that needs
 * one packs it. Both give the same bits.
 */
#ifndef CPU_PACKED_H
#define CPU_PACKED_H

#include "kernels/kernels.h"

/* Beside those of enum th_place: `at` counts from `packed_weights.memory`. */
#define PLACE_PACKED 100

typedef struct packed_weight {
    struct packed_weight *next;
    span source; /* the weight, in the state */
    lowering lowering;
    packing packing;
    bool is_backward; /* the output channels are its depth, not its columns */
    int64_t at;
    bool is_fresh;
    bool is_used; /* since the weight last changed; the optimizer packs no other */
} packed_weight;

typedef struct packed_weights {
    packed_weight *first;
    int64_t floats;
    float *memory;
    bool is_shared; /* others may change any weight that the optimizer does not */
} packed_weights;

/* Finds or adds the copy with the source and the layout of `wanted`; NULL without memory. */
packed_weight *packed_add(packed_weights *all, const packed_weight *wanted);

/* The floats of the weight for each output channel. */
static inline int64_t packed_row_floats(const packed_weight *copy)
{
    return copy->lowering.depth * copy->lowering.taps;
}

/* Packs the output channels that these floats of the weight hold, from a panel's first on. */
void packed_fill(const packed_weights *all, const packed_weight *copy, const kernels *with,
                 const float *state, span floats);

/* After a plan, which has packed all that it used. */
void packed_note_run(packed_weights *all);

/* After these floats of the state were written. */
void packed_note_change(packed_weights *all, span changed);

void packed_free(packed_weights *all);

#endif
