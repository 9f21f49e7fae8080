/* Each operation as plain loops over dense tensors in PyTorch's order, summing in double.
 * operations.h and program.h list the operands. */
#ifndef REFERENCE_DEFINITIONS_H
#define REFERENCE_DEFINITIONS_H

#include "ir/nodes.h"

/* A node with its operands. One that is absent is NULL. */
typedef struct call {
    const th_host *host;
    const th_run *run;
    const th_program *program;
    const th_node *node;
    float *inputs[TH_MAX_OPERANDS]; /* only a batch norm writes any */
    float *outputs[TH_MAX_OPERANDS];
    double *scratch; /* as much as the functions below ask for */
} call;

static inline const th_shape *input_shape(const call *op, int input)
{
    return &op->program->tensors[op->node->inputs[input]].shape;
}

static inline const th_shape *output_shape(const call *op, int output)
{
    return &op->program->tensors[op->node->outputs[output]].shape;
}

/* Where [n, c, row, column] lies in a window's input. */
static inline int64_t input_index(const window *w, int64_t n, int64_t c, int64_t row,
                                  int64_t column)
{
    return ((n * w->input_channels + c) * w->rows.input + row) * w->columns.input + column;
}

static inline int64_t output_index(const window *w, int64_t n, int64_t c, int64_t row,
                                   int64_t column)
{
    return ((n * w->output_channels + c) * w->rows.output + row) * w->columns.output + column;
}

void convolution(const call *op);
void convolution_backward_data(const call *op);
void convolution_backward_weights(const call *op);
void batch_norm(const call *op);
void batch_norm_backward(const call *op);
void layer_norm(const call *op);
void layer_norm_backward(const call *op);
void max_pool(const call *op);
void max_pool_backward(const call *op);
void average_pool(const call *op);
void average_pool_backward(const call *op);
void embedding(const call *op);
void embedding_backward(const call *op);
void last_step(const call *op);
void last_step_backward(const call *op);
void lstm(const call *op);
void lstm_backward(const call *op);
void cross_entropy(const call *op);
void cross_entropy_backward(const call *op);
void dropout(const call *op);
void stochastic_depth(const call *op);
void concat(const call *op);
void concat_backward(const call *op);
void multiply_backward(const call *op);
void elementwise(const call *op);
void primitive(const call *op); /* by the table's definition */
void sum_all(const call *op);

/* 0 for any node but that operation's backward one. */
int64_t layer_norm_scratch_doubles(const th_program *program, const th_node *node);
int64_t lstm_scratch_doubles(const th_program *program, const th_node *node);

#endif
