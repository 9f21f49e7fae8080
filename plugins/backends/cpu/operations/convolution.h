/* The ways to compute a convolution. convolution.c chooses among them, from its sizes alone. */
#ifndef CPU_CONVOLUTION_H
#define CPU_CONVOLUTION_H

#include "operations.h"

/* One pass. Of x, weight and y, or their gradients, it computes one from the other two. x and y
 * are pixels, except that FORM_PATCHES takes x as its lowering says. */
typedef struct convolution {
    pass pass;
    window window;
    value_id x, weight, y;
    value_id bias; /* forward, as pixels; or 0 */
} convolution;

/* The step that passes over the samples begins with these operands. */
enum {
    IMAGE_X,
    IMAGE_Y,
    IMAGE_BIAS,
    IMAGE_WEIGHTS,
    IMAGE_SCRATCH
};

/* That step, but for `run` and what follows IMAGE_BIAS. */
step convolution_step(const convolution *c);

/* Ends a forward pass: the bias and a ReLU, while the output is in the cache. */
void convolution_finish(const frame *at);

/* Sums the parts of operand `index` into the first, over some of their floats. */
void convolution_sum_parts(const frame *at, int index, span floats);

/* Each returns the step that writes the forward pass's output. */
step_id convolution_emit_direct(builder *b, const convolution *c);
step_id convolution_emit_lowered(builder *b, const convolution *c, const lowering *l);

/* Its steps apply no ReLU. */
void convolution_emit_grouped(builder *b, const convolution *c);

bool convolution_uses_bf16(const builder *b, const lowering *l);

/* Whether each pixel of y comes from the same pixel of x alone. */
bool window_is_pointwise(const window *w);

/* Whether each thread has samples enough to repay going through all the weights by itself. */
bool convolution_suits_samples(const builder *b, const window *w, int64_t rows_per_sample);

#endif
