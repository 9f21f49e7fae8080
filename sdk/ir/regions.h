/* Finds the regions of a model's program: element-wise primitives, the views that they read
 * through and the reduction that ends them, which a backend runs as one pass over memory. */
#ifndef IR_REGIONS_H
#define IR_REGIONS_H

#include "nodes.h"

#define REGION_MOST_LOADS 6
#define REGION_MOST_STORES 3
#define REGION_MOST_INSTRUCTIONS 24
#define REGION_MOST_REGISTERS (REGION_MOST_LOADS + REGION_MOST_INSTRUCTIONS)

/* At position p of the region it reads element offset + sum(p[axis] * strides[axis]) of a tensor in
 * PyTorch's order, which may be of int64. No stride is negative, but the offset may be. */
typedef struct region_load {
    int32_t tensor;
    int64_t offset;
    int64_t strides[TH_MAX_RANK];
    /* Unless this is -1, it reads only where p[padded_axis] is `inside`, and else gives `padding`.
     */
    int32_t padded_axis;
    span inside;
    float padding;
} region_load;

/* Load i fills register i, and instruction i register REGION_MOST_LOADS + i. */
typedef struct region_instruction {
    uint32_t operation;  /* an element-wise primitive but COPY; TH_OP_CONSTANT gives `value` */
    uint8_t operands[3]; /* registers; those that it lacks repeat the first */
    float value;
} region_instruction;

/* Writes a register to a tensor, densely in the order of the positions. */
typedef struct region_store {
    int32_t tensor;
    uint8_t from;
} region_store;

typedef struct region {
    int32_t rank; /* at least 1; neighbouring axes are merged where they can be */
    int64_t dims[TH_MAX_RANK];
    /* 0, TH_OP_REDUCE_SUM or TH_OP_REDUCE_MAX. With one there is a single store, and position p
     * goes into its element sum(p[axis] * result_strides[axis]); a reduced axis has the stride 0.
     */
    uint32_t reduction;
    int64_t result_strides[TH_MAX_RANK];

    int32_t load_count, instruction_count, store_count;
    region_load loads[REGION_MOST_LOADS];
    region_instruction instructions[REGION_MOST_INSTRUCTIONS];
    region_store stores[REGION_MOST_STORES]; /* only the first may be other than a temporary */
} region;

/* What becomes of a node. */
typedef struct node_fate {
    bool is_in_regions; /* else it needs a kernel of its own */
    region *ended;      /* the region to run in its place, or NULL */
} node_fate;

/* Gives a fate for each node, or NULL without memory.
 *
 * Regions take the element-wise primitives, CAST, COPY, PERMUTE, EXPAND, SLICE, PAD and the two
 * reductions. They leave an ADD of equal shapes, and a MULTIPLY of those or by channel, where an
 * operand comes from a layer on images: a backend keeps that in a layout of its own. */
node_fate *regions_find(const th_program *program);

/* The same among the nodes whose fate already `is_in_regions`. False without memory. */
bool regions_find_among(const th_program *program, node_fate *fates);

void regions_free(const th_program *program, node_fate *fates);

static inline int64_t region_positions(const region *of)
{
    int64_t count = 1;
    for (int32_t axis = 0; axis < of->rank; axis++)
        count *= of->dims[axis];
    return count;
}

#endif
