/* Writes an ONNX model in protobuf's wire format, in which a message is a buffer of its fields. */
#ifndef CORE_ONNX_WRITER_H
#define CORE_ONNX_WRITER_H

#include "checkpoint/weights.h"

#define ONNX_OPSET 17 /* the first with LayerNormalization */

enum onnx_element {
    ELEMENT_FLOAT = 1,
    ELEMENT_UINT8 = 2,
    ELEMENT_INT64 = 7,
    ELEMENT_BOOL = 9,
};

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
    text_list ports; /* the names of its inputs and outputs, which no weight gets */
    pool names;
} onnx_graph;

void onnx_free(onnx_graph *out);

/* Attributes, added to a node's buffer. */
void onnx_integer(buffer *node, const char *name, int64_t number);
void onnx_real(buffer *node, const char *name, double number);
void onnx_text(buffer *node, const char *name, const char *text);
void onnx_integers(buffer *node, const char *name, const int64_t *numbers, size_t count);

/* Adds a node, and returns the name of its output. `attributes` may be NULL, and is left empty.
 * `inputs` ends with NULL. */
const char *onnx_node(onnx_graph *out, const char *type, buffer *attributes,
                      const char *const *inputs);
#define ONNX_NODE(out, type, attributes, ...)                                                      \
    onnx_node(out, type, attributes, (const char *const[]){__VA_ARGS__, NULL})

/* Of int64, and of one fp32. */
const char *onnx_vector(onnx_graph *out, const int64_t *values, int64_t count);
const char *onnx_number(onnx_graph *out, double real);

/* A node with one attribute, and one or two inputs. */
const char *onnx_node_with(onnx_graph *out, const char *type, const char *name, int64_t number,
                           const char *a, const char *b);
const char *onnx_transpose(onnx_graph *out, const char *x, const int64_t *order, size_t rank);

/* These add a tensor of fp32 or int64, and return its name. */
const char *onnx_constant(onnx_graph *out, const th_shape *shape, const void *values);
const char *onnx_variable(onnx_graph *out, const variable *stored);

/* An input or an output. A dimension that has a name is free. */
typedef struct onnx_port {
    const char *name;
    th_shape shape;
    const char *free_dims[TH_MAX_RANK];
} onnx_port;

void onnx_input(onnx_graph *out, const onnx_port *port);
void onnx_output(onnx_graph *out, const onnx_port *port, const char *result);

/* The whole file, which the caller frees, also after a failure. `metadata` is an object of texts,
 * with "model" among them. */
th_status onnx_finish(const onnx_graph *out, weights *stored, const json_t *metadata, blob *file,
                      th_error *error);

#endif
