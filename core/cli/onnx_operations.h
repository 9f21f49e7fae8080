/* A model's operations in terms of ONNX's. */
#ifndef CORE_CLI_ONNX_OPERATIONS_H
#define CORE_CLI_ONNX_OPERATIONS_H

#include "onnx.h"

/* Adds an evaluation program from its input to its scores. The variables outlive `out`. */
th_status onnx_translate(const graph *built, onnx_graph *out, th_error *error);

#endif
