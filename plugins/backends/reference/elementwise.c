/* The activations, dropout, and two sums. */
#include "definitions.h"
#include "ir/dropout.h"
#include "ir/table.h"

#include <math.h>

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* The standard normal distribution's share below x. */
static double normal_below(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

static float element(const th_node *node, float a, float b)
{
    switch (node->operation) {
    case TH_OP_RELU:
        return a <= 0 ? 0 : a;
    case TH_OP_RELU_BACKWARD:
        return b <= 0 ? 0 : a;
    case TH_OP_GELU:
        return (float)(a * normal_below(a));
    case TH_OP_GELU_BACKWARD:
        return (float)(a * (normal_below(b) + b * exp(-0.5 * b * b) / sqrt(2 * M_PI)));
    case TH_OP_SILU:
        return (float)(a * sigmoid(a));
    case TH_OP_SILU_BACKWARD:
        return (float)(a * sigmoid(b) * (1 + b * sigmoid(-b)));
    case TH_OP_SIGMOID:
        return (float)sigmoid(a);
    case TH_OP_SIGMOID_BACKWARD:
        return (float)(a * sigmoid(b) * sigmoid(-b));
    default: /* a flattening, either way */
        return a;
    }
}

void elementwise(const call *op)
{
    for (int64_t i = 0, count = th_shape_count(output_shape(op, 0)); i < count; i++)
        op->outputs[0][i] =
            element(op->node, op->inputs[0][i], op->inputs[1] ? op->inputs[1][i] : 0);
}

void primitive(const call *op)
{
    operation_evaluate(&(plain_call){
        op->program, op->node, {op->inputs[0], op->inputs[1], op->inputs[2]}, op->outputs[0]});
}

void dropout(const call *op)
{
    int64_t batch = input_shape(op, 0)->dims[0], each = th_shape_count(input_shape(op, 0)) / batch;
    for (int64_t n = 0; n < batch; n++)
        dropout_sample(op->host, op->run, op->node, n, op->outputs[0] + n * each,
                       op->inputs[0] + n * each, each);
}

void stochastic_depth(const call *op)
{
    int64_t batch = input_shape(op, 0)->dims[0], each = th_shape_count(input_shape(op, 0)) / batch;
    for (int64_t n = 0; n < batch; n++) {
        float factor = stochastic_depth_factor(op->host, op->run, op->node, n);
        for (int64_t i = n * each; i < (n + 1) * each; i++)
            op->outputs[0][i] = op->inputs[0][i] * factor;
    }
}

void multiply_backward(const call *op)
{
    const th_shape *whole = input_shape(op, 0);
    int64_t total = th_shape_count(whole), count = th_shape_count(output_shape(op, 0));
    int64_t pixels = whole->dims[2] * whole->dims[3];
    for (int64_t at = 0; at < count; at++) {
        double sum = 0;
        for (int64_t first = at * pixels; first < total; first += count * pixels)
            for (int64_t i = first; i < first + pixels; i++)
                sum += (double)op->inputs[0][i] * op->inputs[1][i];
        op->outputs[0][at] = (float)sum;
    }
}

void sum_all(const call *op)
{
    int64_t count = th_shape_count(input_shape(op, 0));
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += op->inputs[0][i];
    *op->outputs[0] = (float)sum;
}
