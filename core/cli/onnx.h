/* Writes an ONNX model in protobuf's wire format, in which a message is a buffer of its fields. */
#ifndef CORE_CLI_ONNX_H
#define CORE_CLI_ONNX_H

#include "checkpoint/weights.h"

#define ONNX_OPSET 17 /* the first with LayerNormalization */

typedef struct onnx_weight {
    const char *name;
    const variable *stored;
} onnx_weight;

/* A graph under construction. It owns the names that it gives out. Zeroed, it is empty. */
typedef struct onnx_graph {
    buffer fields;
    LIST(onnx_weight) weights; /* their values are read last, straight into the file */
    const char *layer;         /* the stem of the next names */
    int64_t values;
    pool names;
} onnx_graph;

void onnx_free(onnx_graph *out);

/* Attributes, added to a node's buffer. */
void onnx_integer(buffer *node, const char *name, int64_t number);
void onnx_real(buffer *node, const char *name, double number);
void onnx_integers(buffer *node, const char *name, const int64_t *numbers, size_t count);

/* Adds a node, and returns the name of its output. `attributes` may be NULL, and is left empty.
 * `inputs` ends with NULL. */
const char *onnx_node(onnx_graph *out, const char *type, buffer *attributes,
                      const char *const *inputs);
#define ONNX_NODE(out, type, attributes, ...)                                                      \
    onnx_node(out, type, attributes, (const char *const[]){__VA_ARGS__, NULL})

/* These add a tensor of fp32 or int64, and return its name. */
const char *onnx_constant(onnx_graph *out, const th_shape *shape, const void *values);
const char *onnx_variable(onnx_graph *out, const variable *stored);

/* The graph's one input, whose name this returns, and its one output, which is `result`. The first
 * dimension is free and, with `any_length`, so is the second. */
const char *onnx_input(onnx_graph *out, const th_shape *shape, bool any_length);
void onnx_output(onnx_graph *out, const char *result, const th_shape *shape, bool any_length);

/* The whole file, which the caller frees, also after a failure. `metadata` is an object of texts,
 * with "model" among them. */
th_status onnx_finish(const onnx_graph *out, const weights *stored, const json_t *metadata,
                      blob *file, th_error *error);

#endif
