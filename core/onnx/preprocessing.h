/* The fixed transforms as ONNX, for images whose size is known only when the file runs. */
#ifndef CORE_ONNX_PREPROCESSING_H
#define CORE_ONNX_PREPROCESSING_H

#include "config/run_config.h"
#include "onnx/writer.h"

/* Refuses transforms that cannot be written, or that leave the size open. */
th_status onnx_check_preprocessing(const components *transforms, th_error *error);

/* `wanted` is the model's input, fp32 [N, C, H, W]. Declares bytes [N, height, width, C] under its
 * name, and returns what the transforms make of those. */
const char *onnx_preprocess(onnx_graph *out, const components *transforms, const onnx_port *wanted);

#endif
