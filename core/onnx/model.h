/* Writes a model's graph as ONNX. Which sizes may be left free shows in how the graph changes with
 * them, so it takes the model as described for several. */
#ifndef CORE_ONNX_MODEL_H
#define CORE_ONNX_MODEL_H

#include "graph/model_program.h"
#include "onnx/preprocessing.h"

typedef struct onnx_source {
    const model_program *model;
    /* The same for another batch size, and for longer sequences; NULL where that size is fixed. */
    const model_program *other_batch, *other_length;
    /* For a file that goes from the bytes of images to probabilities; else NULL. */
    const components *transforms;
    uint32_t target_kind;
} onnx_source;

/* Whether one file can serve both, which differ in their batch size or else in their length. */
bool onnx_serves_both(const graph *one, const graph *other);

th_status onnx_translate(const onnx_source *from, onnx_graph *out, th_error *error);

#endif
