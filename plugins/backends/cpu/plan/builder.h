/* Turning nodes into steps: what the files of operations/ work with. */
#ifndef CPU_BUILDER_H
#define CPU_BUILDER_H

#include "plan.h"

typedef enum layout {
    PLAIN,  /* dense, in PyTorch's order */
    PIXELS, /* see kernels.h; a vector [C] counts as one pixel */
    LAYOUT_COUNT,
} layout;

/* What is known about one of the program's tensors. */
typedef struct tensor_record {
    value_id values[LAYOUT_COUNT]; /* those made so far */
    layout layout;                 /* in which it is first made */
    const th_node *node;           /* that computes it */
    step_id step;                  /* that writes it, if more can be fused into that step */
    int32_t readers;
    const th_node *last_reader;
    bool is_repeated; /* for the backward pass */
} tensor_record;

typedef struct builder {
    plan *plan;
    const machine *machine;
    tensor_record *tensors;
    const th_node *node; /* being lowered */
    int64_t tokens;      /* the rows of the latest norm on rows, or 0 */
    th_status status;    /* the first failure; building goes on, and its result is dropped */
    th_error *error;
} builder;

const th_shape *builder_shape(const builder *b, int32_t tensor);

/* A tensor of rank 0 or 1 is one sample. */
extent builder_extent(const builder *b, int32_t tensor);

/* The channels of pixels. */
static inline int64_t kernels_padded(const kernels *of, int64_t channels)
{
    return round_up(channels, of->lanes);
}

static inline int64_t builder_padded(const builder *b, int64_t channels)
{
    return kernels_padded(b->machine->kernels, channels);
}

value_id builder_temporary(builder *b, int64_t floats);

/* The `samples` of a step that treats each of so many rows alone. It joins the stage of its
 * neighbours if the rows can be cut as the batch is, as those of [N x T, C] can. */
int64_t builder_pieces(const builder *b, int64_t rows);

/* The same for an element-wise step on a PLAIN tensor: its tokens if it has them, so that one
 * sample is work for many threads, and else its first dimension. */
int64_t builder_rows(const builder *b, int32_t tensor);

/* For WRITE_PART. */
value_id builder_sums(builder *b, int64_t doubles);

/* A tensor's value in a layout, converted if need be. */
value_id builder_input(builder *b, int32_t tensor, layout wanted);

/* The value that a step should write a tensor to, or 0 for TH_NO_TENSOR. In PLAIN it is the
 * tensor's own place, so the step must heed `frame_adds_to`. */
value_id builder_output(builder *b, int32_t tensor, layout given);

/* The same for a step that only overwrites. */
value_id builder_fresh_output(builder *b, int32_t tensor, layout given);

/* Says that a temporary value holds the tensor. */
void builder_define(builder *b, int32_t tensor, layout given, value_id holder);

step_id builder_emit(builder *b, const step *emitted);

/* The last step so far that writes the value, or the empty step 0. Valid until the next step is
 * emitted. */
step *step_writing(const builder *b, value_id written);

/* A step that takes each sample from the node's first input to its output, both PLAIN: operands 0
 * and 1. */
step builder_plain_step(builder *b, const th_node *node, void (*run)(const frame *at));

/* Emits a step whose `relu` a following ReLU may set, as it writes `tensor`. */
void builder_emit_fusable(builder *b, const step *emitted, int32_t tensor);

/* The step that writes the tensor, if nothing but the caller's node sees that and the step has no
 * ReLU yet; else NULL. Valid until the next step is emitted. */
step *builder_fusable_step(const builder *b, int32_t tensor);

/* Whether the tensor is a temporary that only the caller's node sees, also under other shapes. */
bool builder_is_private(const builder *b, int32_t tensor);

/* After fusing a node into the step that writes `tensor`: that step now writes `result`. */
void builder_fuse(builder *b, int32_t tensor, int32_t result);

/* Copies a tensor that is not temporary to its place, unless it was written there. */
void builder_store(builder *b, int32_t tensor);

static inline bool is_reshape(uint32_t code)
{
    return code == TH_OP_RESHAPE || code == TH_OP_FLATTEN || code == TH_OP_FLATTEN_BACKWARD;
}

#endif
