/* How one of our nodes is written as ONNX's. Each primitive has a translation, so every composite
 * can be written; a layer that ONNX has too is kept whole. */
#ifndef CORE_ONNX_TRANSLATION_H
#define CORE_ONNX_TRANSLATION_H

#include "ir/table.h"
#include "onnx/writer.h"

/* A node, with the ONNX names of its inputs. */
typedef struct operands {
    const th_node *node;
    const char *in[TH_MAX_OPERANDS + 1]; /* NULL where absent */
    th_shape x;                          /* of the first input */
    th_shape y;
    const th_shape *weight; /* of the second input */
    const char *dims;       /* y's as a tensor, which follows the batch size; if it `needs_dims` */
} operands;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): rows read best in this order */
typedef struct translation {
    uint32_t operation;
    const char *type; /* of ONNX's operator, where that alone does the same */
    const char *(*translate)(onnx_graph *out, const operands *op);
    bool needs_dims;
} translation;

/* Each ends with a zeroed row. */
extern const translation layer_translations[], primitive_translations[];

#endif
