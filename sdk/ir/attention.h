/* Reading TH_OP_ATTEND and its backward operation. */
#ifndef IR_ATTENTION_H
#define IR_ATTENTION_H

#include "nodes.h"

typedef struct attention_sizes {
    int64_t batch, heads, key_heads, queries, keys, key_width, value_width;
    bool is_causal; /* query t sees the keys up to t */
    float scale;
    int32_t mask;            /* a tensor, or TH_NO_TENSOR */
    int64_t mask_strides[4]; /* along [N, H, T, S]; 0 where it is broadcast */
} attention_sizes;

attention_sizes attention_sizes_of(const th_program *program, const th_node *node);

/* What any backend must ask before it claims one: its mask needs no gradient, and it can draw for
 * each index of its first dimension. */
bool attention_may_be_claimed(const th_program *program, const th_node *node);

#endif
