/* The layers of models that have variables, with the names, defaults and initialisers of torch.nn.
 * A field of a layer's settings that is left at zero means torch.nn's default. */
#ifndef TRAINHOST_HELPERS_LAYERS_H
#define TRAINHOST_HELPERS_LAYERS_H

#include "functions.h"
#include "initializers.h"

static inline th_value th_vector(th_scope scope, const char *name, uint32_t role, int64_t length,
                                 th_initializer initializer)
{
    const th_shape shape = {TH_FLOAT32, 1, {length}};
    return scope.graph->variable(scope, name, role, &shape, &initializer);
}

static inline th_value th_matrix(th_scope scope, const char *name, int64_t rows, int64_t columns,
                                 th_initializer initializer)
{
    const th_shape shape = {TH_FLOAT32, 2, {rows, columns}};
    return scope.graph->variable(scope, name, TH_ROLE_PARAMETER, &shape, &initializer);
}

typedef struct th_conv {
    int64_t channels;
    int64_t kernel;
    int64_t stride;
    int64_t padding;
    int64_t groups;
    /* For a kernel that is not square; `kernel` and `padding` are then the height's alone. */
    int64_t kernel_width;
    int64_t padding_width;
    int64_t no_bias;
    th_initializer weight;
    th_initializer bias;
#if TH_TARGET_SDK >= 2
    int64_t dilation;
    int64_t output_padding; /* of a transposed one */
#endif
} th_conv;

/* What the convolutions share. */

static inline double th_at_least_1(int64_t setting)
{
    return setting ? (double)setting : 1;
}

static inline int64_t th_per_group(int64_t channels, th_conv conv)
{
    return conv.groups > 0 ? (channels + conv.groups - 1) / conv.groups : channels;
}

static inline th_value th_convolve(uint32_t operation, th_scope layer, th_value x, th_conv conv,
                                   th_shape shape, const th_attribute *attributes, uint32_t count)
{
    th_initializer usual =
        th_init_fan_in(shape.dims[1] * shape.dims[2] * (shape.rank > 3 ? shape.dims[3] : 1));
    th_initializer weight = th_init_or(conv.weight, usual);
    th_value inputs[] = {x, x, x};
    inputs[1] = layer.graph->variable(layer, "weight", TH_ROLE_PARAMETER, &shape, &weight);
    if (!conv.no_bias)
        inputs[2] = th_vector(layer, "bias", TH_ROLE_PARAMETER, conv.channels,
                              th_init_or(conv.bias, usual));
    return x.graph->apply(x.graph, operation, inputs, conv.no_bias ? 2 : 3, attributes, count);
}

static inline th_value th_conv2d(th_scope parent, const char *name, th_value x, th_conv conv)
{
    th_scope layer = parent.graph->scope(parent, name);
    int64_t width = conv.kernel_width ? conv.kernel_width : conv.kernel;
    int64_t padding_width = conv.kernel_width ? conv.padding_width : conv.padding;
    const th_shape shape = {
        TH_FLOAT32, 4, {conv.channels, th_per_group(th_dim(x, 1), conv), conv.kernel, width}};
    th_attribute attributes[7] = {{TH_ATTRIBUTE_STRIDE_H, th_at_least_1(conv.stride)},
                                  {TH_ATTRIBUTE_STRIDE_W, th_at_least_1(conv.stride)},
                                  {TH_ATTRIBUTE_PADDING_H, (double)conv.padding},
                                  {TH_ATTRIBUTE_PADDING_W, (double)padding_width},
                                  {TH_ATTRIBUTE_GROUPS, th_at_least_1(conv.groups)}};
#if TH_TARGET_SDK >= 2
    if (conv.dilation) {
        attributes[5].key = TH_ATTRIBUTE_DILATION_H;
        attributes[6].key = TH_ATTRIBUTE_DILATION_W;
        attributes[5].value = attributes[6].value = (double)conv.dilation;
        return th_convolve(TH_OP_DILATED_CONV2D, layer, x, conv, shape, attributes, 7);
    }
#endif
    return th_convolve(TH_OP_CONV2D, layer, x, conv, shape, attributes, 5);
}

/* The features of rows and sequences, or the channels of images. */
static inline int64_t th_features(th_value x)
{
    return th_dim(x, x.graph->shape(x).rank == 3 ? 2 : 1);
}

typedef struct th_dense {
    int64_t features;
    int64_t per_pixel; /* takes images, and maps the channels of each pixel */
    int64_t no_bias;
    th_initializer weight;
    th_initializer bias;
} th_dense;

static inline th_value th_linear_with(th_scope parent, const char *name, th_value x, th_dense dense)
{
    if (x.graph->shape(x).rank == 4 && !dense.per_pixel) {
        char message[320];
        snprintf(message, sizeof message,
                 "%.255s: needs rows [N, features], but gets images; flatten them",
                 name ? name : "");
        x.graph->refuse(x.graph, message);
    }
    th_scope layer = parent.graph->scope(parent, name);
    th_initializer usual = th_init_fan_in(th_features(x));
    th_value inputs[] = {x, x, x};
    inputs[1] =
        th_matrix(layer, "weight", dense.features, th_features(x), th_init_or(dense.weight, usual));
    if (!dense.no_bias)
        inputs[2] = th_vector(layer, "bias", TH_ROLE_PARAMETER, dense.features,
                              th_init_or(dense.bias, usual));
    return x.graph->apply(x.graph, TH_OP_LINEAR, inputs, dense.no_bias ? 2 : 3, NULL, 0);
}

static inline th_value th_linear(th_scope parent, const char *name, th_value x, int64_t features)
{
    const th_initializer usual = th_init(TH_INIT_DEFAULT, 0, 0);
    const th_dense dense = {features, 0, 0, usual, usual};
    return th_linear_with(parent, name, x, dense);
}

typedef struct th_norm {
    double epsilon;
    double momentum;
} th_norm;

static inline th_value th_batch_norm_with(th_scope parent, const char *name, th_value x,
                                          th_norm norm)
{
    th_scope layer = parent.graph->scope(parent, name);
    int64_t channels = th_dim(x, 1);
    th_initializer zeros = th_init_constant(0);
    th_initializer ones = th_init_constant(1);
    th_value inputs[] = {x, x, x, x, x};
    inputs[1] = th_vector(layer, "weight", TH_ROLE_PARAMETER, channels, ones);
    inputs[2] = th_vector(layer, "bias", TH_ROLE_PARAMETER, channels, zeros);
    inputs[3] = th_vector(layer, "running_mean", TH_ROLE_BUFFER, channels, zeros);
    inputs[4] = th_vector(layer, "running_var", TH_ROLE_BUFFER, channels, ones);
    const th_shape counter = {TH_INT64, 0, {0}};
    layer.graph->variable(layer, "num_batches_tracked", TH_ROLE_COUNTER, &counter, &zeros);
    const th_attribute attributes[] = {
        {TH_ATTRIBUTE_EPSILON, norm.epsilon != 0 ? norm.epsilon : 1e-5},
        {TH_ATTRIBUTE_MOMENTUM, norm.momentum != 0 ? norm.momentum : 0.1}};
    return x.graph->apply(x.graph, TH_OP_BATCH_NORM, inputs, 5, attributes, 2);
}

static inline th_value th_batch_norm(th_scope parent, const char *name, th_value x)
{
    const th_norm usual = {0, 0};
    return th_batch_norm_with(parent, name, x, usual);
}

/* Over th_features. torch.nn's epsilon is 1e-5. */
static inline th_value th_layer_norm(th_scope parent, const char *name, th_value x, double epsilon)
{
    th_scope layer = parent.graph->scope(parent, name);
    th_value inputs[] = {x, x, x};
    inputs[1] = th_vector(layer, "weight", TH_ROLE_PARAMETER, th_features(x), th_init_constant(1));
    inputs[2] = th_vector(layer, "bias", TH_ROLE_PARAMETER, th_features(x), th_init_constant(0));
    const th_attribute attribute = {TH_ATTRIBUTE_EPSILON, epsilon};
    return x.graph->apply(x.graph, TH_OP_LAYER_NORM, inputs, 3, &attribute, 1);
}

/* `vocabulary` is th_model_context's. */
static inline th_value th_embedding(th_scope parent, const char *name, th_value ids,
                                    int64_t vocabulary, int64_t features)
{
    if (vocabulary == 0)
        ids.graph->refuse(ids.graph, "it reads words, but the data set has no vocabulary; use a "
                                     "data set of text");
    th_scope layer = parent.graph->scope(parent, name);
    th_initializer usual = th_init_normal(1);
    return th_binary(TH_OP_EMBEDDING, ids, th_matrix(layer, "weight", vocabulary, features, usual));
}

typedef struct th_recurrent {
    int64_t hidden;
    int64_t layers;
    double dropout; /* between the layers */
} th_recurrent;

/* x [N, T, I] -> the last layer's hidden states [N, T, hidden] */
static inline th_value th_lstm(th_scope parent, const char *name, th_value x, th_recurrent lstm)
{
    static const char *const stems[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    th_scope scope = parent.graph->scope(parent, name);
    th_initializer usual = th_init_fan_in(lstm.hidden);
    for (int layer = 0; layer == 0 || layer < lstm.layers; layer++) {
        char names[4][32];
        for (int i = 0; i < 4; i++)
            snprintf(names[i], sizeof names[i], "%s_l%d", stems[i], layer);
        th_value inputs[] = {layer ? th_dropout(x, lstm.dropout) : x, x, x, x, x};
        inputs[1] = th_matrix(scope, names[0], 4 * lstm.hidden, th_last_dim(x), usual);
        inputs[2] = th_matrix(scope, names[1], 4 * lstm.hidden, lstm.hidden, usual);
        inputs[3] = th_vector(scope, names[2], TH_ROLE_PARAMETER, 4 * lstm.hidden, usual);
        inputs[4] = th_vector(scope, names[3], TH_ROLE_PARAMETER, 4 * lstm.hidden, usual);
        x = x.graph->apply(x.graph, TH_OP_LSTM, inputs, 5, NULL, 0);
    }
    return x;
}

#if TH_TARGET_SDK >= 2

/* nn.Parameter. In C: th_parameter(root, "class_token", th_init_normal(0.02), 1, 1, width) */
#define th_parameter(scope, name, initializer, ...)                                                \
    th_parameter_listed(scope, name, initializer, TH_LIST(__VA_ARGS__))

static inline th_value th_parameter_listed(th_scope scope, const char *name,
                                           th_initializer initializer, const int64_t *dims,
                                           uint32_t rank)
{
    th_shape shape = {TH_FLOAT32, rank, {0}};
    for (uint32_t axis = 0; axis < rank && axis < TH_MAX_RANK; axis++)
        shape.dims[axis] = dims[axis];
    return scope.graph->variable(scope, name, TH_ROLE_PARAMETER, &shape, &initializer);
}

/* x [N, C, L] */
static inline th_value th_conv1d(th_scope parent, const char *name, th_value x, th_conv conv)
{
    const th_shape shape = {
        TH_FLOAT32, 3, {conv.channels, th_per_group(th_dim(x, 1), conv), conv.kernel}};
    const th_attribute attributes[] = {{TH_ATTRIBUTE_STRIDE_W, th_at_least_1(conv.stride)},
                                       {TH_ATTRIBUTE_PADDING_W, (double)conv.padding},
                                       {TH_ATTRIBUTE_DILATION_W, th_at_least_1(conv.dilation)},
                                       {TH_ATTRIBUTE_GROUPS, th_at_least_1(conv.groups)}};
    return th_convolve(TH_OP_CONV1D, parent.graph->scope(parent, name), x, conv, shape, attributes,
                       4);
}

/* With a square kernel, and no dilation. */
static inline th_value th_conv_transpose2d(th_scope parent, const char *name, th_value x,
                                           th_conv conv)
{
    const th_shape shape = {
        TH_FLOAT32, 4, {th_dim(x, 1), th_per_group(conv.channels, conv), conv.kernel, conv.kernel}};
    const th_attribute attributes[] = {{TH_ATTRIBUTE_STRIDE_H, th_at_least_1(conv.stride)},
                                       {TH_ATTRIBUTE_STRIDE_W, th_at_least_1(conv.stride)},
                                       {TH_ATTRIBUTE_PADDING_H, (double)conv.padding},
                                       {TH_ATTRIBUTE_PADDING_W, (double)conv.padding},
                                       {TH_ATTRIBUTE_OUTPUT_PADDING_H, (double)conv.output_padding},
                                       {TH_ATTRIBUTE_OUTPUT_PADDING_W, (double)conv.output_padding},
                                       {TH_ATTRIBUTE_GROUPS, th_at_least_1(conv.groups)}};
    if (conv.kernel_width || conv.dilation > 1)
        x.graph->refuse(x.graph, "th_conv_transpose2d takes neither kernel_width nor dilation");
    return th_convolve(TH_OP_CONV_TRANSPOSE2D, parent.graph->scope(parent, name), x, conv, shape,
                       attributes, 7);
}

/* Over the last dimension. */
static inline th_value th_rms_norm(th_scope parent, const char *name, th_value x, double epsilon)
{
    th_scope layer = parent.graph->scope(parent, name);
    const th_value inputs[] = {
        x, th_vector(layer, "weight", TH_ROLE_PARAMETER, th_last_dim(x), th_init_constant(1))};
    const th_attribute attribute = {TH_ATTRIBUTE_EPSILON, epsilon};
    return x.graph->apply(x.graph, TH_OP_RMS_NORM, inputs, 2, &attribute, 1);
}

static inline th_value th_group_norm(th_scope parent, const char *name, th_value x, int64_t groups)
{
    th_scope layer = parent.graph->scope(parent, name);
    th_value inputs[] = {x, x, x};
    inputs[1] = th_vector(layer, "weight", TH_ROLE_PARAMETER, th_dim(x, 1), th_init_constant(1));
    inputs[2] = th_vector(layer, "bias", TH_ROLE_PARAMETER, th_dim(x, 1), th_init_constant(0));
    const th_attribute attribute = {TH_ATTRIBUTE_GROUPS, (double)groups};
    return x.graph->apply(x.graph, TH_OP_GROUP_NORM, inputs, 3, &attribute, 1);
}

#endif

#endif
