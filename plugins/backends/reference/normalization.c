/* Batch norm and layer norm. */
#include "definitions.h"

#include <math.h>
#include <string.h>

/* Where the i-th of a channel's N * H * W values lies. */
static int64_t channel_index(extent size, int64_t channel, int64_t i)
{
    int64_t pixels = size.height * size.width;
    return (i / pixels * size.channels + channel) * pixels + i % pixels;
}

void batch_norm(const call *op)
{
    extent size = extent_of(input_shape(op, 0));
    int64_t count = size.batch * size.height * size.width;
    const float *x = op->inputs[0], *weight = op->inputs[1], *bias = op->inputs[2];
    float *running_mean = op->inputs[3], *running_variance = op->inputs[4];
    double momentum = th_node_attribute(op->node, TH_ATTRIBUTE_MOMENTUM);
    for (int64_t c = 0; c < size.channels; c++) {
        double mean = running_mean[c], variance = running_variance[c];
        if (th_node_attribute(op->node, TH_ATTRIBUTE_BATCH_STATISTICS) != 0) {
            double sum = 0, squares = 0;
            for (int64_t i = 0; i < count; i++)
                sum += x[channel_index(size, c, i)];
            mean = sum / count;
            for (int64_t i = 0; i < count; i++)
                squares += pow(x[channel_index(size, c, i)] - mean, 2);
            variance = squares / count;
            running_mean[c] = (float)((1 - momentum) * running_mean[c] + momentum * mean);
            running_variance[c] =
                (float)((1 - momentum) * running_variance[c] + momentum * squares / (count - 1));
        }
        double inverse = 1 / sqrt(variance + th_node_attribute(op->node, TH_ATTRIBUTE_EPSILON));
        for (int64_t i = 0; i < count; i++) {
            int64_t at = channel_index(size, c, i);
            op->outputs[0][at] = (float)((x[at] - mean) * inverse * weight[c] + bias[c]);
        }
        if (op->outputs[1])
            op->outputs[1][c] = (float)mean;
        if (op->outputs[2])
            op->outputs[2][c] = (float)inverse;
    }
}

void batch_norm_backward(const call *op)
{
    extent size = extent_of(input_shape(op, 0));
    int64_t count = size.batch * size.height * size.width;
    const float *dy = op->inputs[0], *x = op->inputs[1], *weight = op->inputs[2];
    float *dx = op->outputs[0];
    bool from_batch = th_node_attribute(op->node, TH_ATTRIBUTE_BATCH_STATISTICS) != 0;
    for (int64_t c = 0; c < size.channels; c++) {
        double mean = op->inputs[3][c], inverse = op->inputs[4][c];
        double dweight = 0, dbias = 0;
        for (int64_t i = 0; i < count; i++) {
            int64_t at = channel_index(size, c, i);
            dweight += dy[at] * (x[at] - mean) * inverse;
            dbias += dy[at];
        }
        for (int64_t i = 0; dx && i < count; i++) {
            int64_t at = channel_index(size, c, i);
            double through_statistics = (dbias + (x[at] - mean) * inverse * dweight) / count;
            dx[at] =
                (float)((dy[at] - (from_batch ? through_statistics : 0)) * inverse * weight[c]);
        }
        if (op->outputs[1])
            op->outputs[1][c] = (float)dweight;
        if (op->outputs[2])
            op->outputs[2][c] = (float)dbias;
    }
}

typedef struct moments {
    double mean, inverse_deviation;
} moments;

/* Over the channels of the i-th position. */
static moments layer_moments(const call *op, extent size, const float *x, int64_t i)
{
    double sum = 0, squares = 0;
    for (int64_t c = 0; c < size.channels; c++)
        sum += x[channel_index(size, c, i)];
    double mean = sum / size.channels;
    for (int64_t c = 0; c < size.channels; c++)
        squares += pow(x[channel_index(size, c, i)] - mean, 2);
    double epsilon = th_node_attribute(op->node, TH_ATTRIBUTE_EPSILON);
    return (moments){mean, 1 / sqrt(squares / size.channels + epsilon)};
}

void layer_norm(const call *op)
{
    extent size = extent_of_features(input_shape(op, 0));
    const float *x = op->inputs[0], *weight = op->inputs[1], *bias = op->inputs[2];
    for (int64_t i = 0; i < size.batch * size.height * size.width; i++) {
        moments of = layer_moments(op, size, x, i);
        for (int64_t c = 0; c < size.channels; c++) {
            int64_t at = channel_index(size, c, i);
            op->outputs[0][at] =
                (float)((x[at] - of.mean) * of.inverse_deviation * weight[c] + bias[c]);
        }
    }
}

void layer_norm_backward(const call *op)
{
    extent size = extent_of_features(input_shape(op, 0));
    const float *dy = op->inputs[0], *x = op->inputs[1], *weight = op->inputs[2];
    double *dweight = op->scratch, *dbias = dweight + size.channels;
    memset(dweight, 0, 2 * size.channels * sizeof *dweight);
    for (int64_t i = 0; i < size.batch * size.height * size.width; i++) {
        moments of = layer_moments(op, size, x, i);
        double sum = 0, weighted = 0;
        for (int64_t c = 0; c < size.channels; c++) {
            int64_t at = channel_index(size, c, i);
            double normal = (x[at] - of.mean) * of.inverse_deviation;
            sum += (double)dy[at] * weight[c];
            weighted += (double)dy[at] * weight[c] * normal;
            dweight[c] += dy[at] * normal;
            dbias[c] += dy[at];
        }
        for (int64_t c = 0; op->outputs[0] && c < size.channels; c++) {
            int64_t at = channel_index(size, c, i);
            double normal = (x[at] - of.mean) * of.inverse_deviation;
            double through_moments = (sum + normal * weighted) / size.channels;
            op->outputs[0][at] =
                (float)(((double)dy[at] * weight[c] - through_moments) * of.inverse_deviation);
        }
    }
    for (int64_t c = 0; c < size.channels; c++) {
        if (op->outputs[1])
            op->outputs[1][c] = (float)dweight[c];
        if (op->outputs[2])
            op->outputs[2][c] = (float)dbias[c];
    }
}

int64_t layer_norm_scratch_doubles(const th_program *program, const th_node *node)
{
    return node->operation == TH_OP_LAYER_NORM_BACKWARD
               ? 2 * th_shape_count(&program->tensors[node->inputs[2]].shape)
               : 0;
}
