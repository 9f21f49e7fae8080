/* Each operation as StableHLO: the primitives, and the few composites that the backend claims. */
#ifndef PJRT_OPERATIONS_H
#define PJRT_OPERATIONS_H

#include "hlo.h"
#include "ir/nodes.h"
#include "ir/table.h"

typedef struct call {
    hlo_body *body;
    const th_program *program;
    const th_node *node;
    hlo in[TH_MAX_OPERANDS];
    hlo out[TH_MAX_OPERANDS];      /* each with the right number of elements, in any shape */
    hlo assigned[TH_MAX_OPERANDS]; /* the next values of inputs that it changes */
    th_shape shape;                /* of the first output */
    hlo sample_keys;               /* for a dropout: [samples], as th_run defines them */
    bool in_bf16;                  /* its products */
} call;

bool operations_claim(const th_program *program, const th_node *node, uint32_t precision);

/* Sets the outputs that the node has. False for an operation that is not known here. */
bool operations_write(call *op);

/* A factor of a product, and the attribute for the product. A TPU's own default is bf16. */
static inline hlo call_factor(const call *op, hlo x)
{
    return hlo_convert(x, op->in_bf16 ? HLO_BF16 : HLO_F32);
}

#define PRECISION(name)                                                                            \
    "precision_config = [#stablehlo<precision " name ">, #stablehlo<precision " name ">]"

static inline const char *call_precision(const call *op)
{
    return op->in_bf16 ? PRECISION("DEFAULT") : PRECISION("HIGHEST");
}

/* windows.c */
hlo convolution(const call *op);
hlo convolution_backward_data(const call *op);
hlo convolution_backward_weights(const call *op);
hlo max_pool(const call *op);
hlo max_pool_backward(const call *op);
hlo average_pool(const call *op);
hlo average_pool_backward(const call *op);

/* indexed.c */
hlo gather(const call *op);
hlo scatter_add(const call *op);
hlo embedding(const call *op);
hlo embedding_backward(const call *op);

/* normalization.c */
void batch_norm(call *op);
void batch_norm_backward(call *op);
void layer_norm(call *op);
void layer_norm_backward(call *op);

/* dropout.c */
hlo dropout(const call *op);

#endif
