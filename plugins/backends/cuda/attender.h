/* Attention in bf16, through cuDNN's fused engines. */
#ifndef CUDA_ATTENDER_H
#define CUDA_ATTENDER_H

#include "dnn.h"
#include "ir/attention.h"

/* The call's operands, as TH_OP_ATTEND has them. The forward pass ends with the logs. */
enum attention_operand {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_Y,
    ATTENTION_LOGS, /* fp32 */
    ATTENTION_DY,
    ATTENTION_DQUERY,
    ATTENTION_DKEY,
    ATTENTION_DVALUE,
    ATTENTION_ROW_SUMS /* room like that of the logs, which the backward pass needs */
};

/* For attention without a mask or dropout. TH_UNSUPPORTED also where an engine is known to be
 * wrong, or may not be deterministic. */
th_status attender_find(device *gpu, const attention_sizes *sizes, bool is_backward,
                        const dnn_graph **found, th_error *error);

extern const method attention_method; /* of a dnn_call */

#endif
