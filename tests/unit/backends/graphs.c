#include "graphs.h"

#include <trainhost/helpers/random.h>

static th_value conv_named(th_scope root, const char *name, th_value x, const test_case *given)
{
    th_scope layer = th_child(root, "%s", name);
    const int64_t groups = given->groups ? given->groups : 1;
    const th_shape shape = {
        TH_FLOAT32,
        4,
        {given->channels, th_dim(x, 1) / groups, given->kernel.rows, given->kernel.columns}};
    th_initializer usual = th_init_kaiming(th_shape_count(&shape) / given->channels);
    th_value inputs[] = {
        x, root.graph->variable(layer, "weight", TH_ROLE_PARAMETER, &shape, &usual), x};
    if (!given->no_bias)
        inputs[2] = th_vector(layer, "bias", TH_ROLE_PARAMETER, given->channels, usual);
    const th_attribute attributes[] = {{TH_ATTRIBUTE_STRIDE_H, given->stride.rows},
                                       {TH_ATTRIBUTE_STRIDE_W, given->stride.columns},
                                       {TH_ATTRIBUTE_PADDING_H, given->padding.rows},
                                       {TH_ATTRIBUTE_PADDING_W, given->padding.columns},
                                       {TH_ATTRIBUTE_GROUPS, groups}};
    return root.graph->apply(root.graph, TH_OP_CONV2D, inputs, given->no_bias ? 2 : 3, attributes,
                             5);
}

th_value conv(th_scope root, th_value x, const test_case *given)
{
    return conv_named(root, "conv", x, given);
}

th_value conv_relu(th_scope root, th_value x, const test_case *given)
{
    return th_relu(conv(root, x, given));
}

th_value linear(th_scope root, th_value x, const test_case *given)
{
    if (!given->no_bias)
        return th_linear(root, "fc", x, given->channels);
    th_initializer usual = th_init_kaiming(th_last_dim(x));
    return th_binary(TH_OP_LINEAR, x,
                     th_matrix(root, "weight", given->channels, th_last_dim(x), usual));
}

th_value linear_per_pixel(th_scope root, th_value x, const test_case *given)
{
    return th_linear_with(root, "fc", x, (th_dense){.features = given->channels, .per_pixel = 1});
}

th_value norm(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    return th_batch_norm(root, "bn", x);
}

th_value norm_relu(th_scope root, th_value x, const test_case *given)
{
    return th_relu(norm(root, x, given));
}

th_value relu(th_scope root, th_value x, const test_case *given)
{
    (void)root, (void)given;
    return th_relu(x);
}

static th_value pool_with(uint32_t operation, th_value x, const test_case *given)
{
    const th_attribute attributes[] = {{TH_ATTRIBUTE_KERNEL_H, given->kernel.rows},
                                       {TH_ATTRIBUTE_KERNEL_W, given->kernel.columns},
                                       {TH_ATTRIBUTE_STRIDE_H, given->stride.rows},
                                       {TH_ATTRIBUTE_STRIDE_W, given->stride.columns},
                                       {TH_ATTRIBUTE_PADDING_H, given->padding.rows},
                                       {TH_ATTRIBUTE_PADDING_W, given->padding.columns},
                                       {TH_ATTRIBUTE_CEIL_MODE, 1}};
    return x.graph->apply(x.graph, operation, &x, 1, attributes, given->ceil_mode ? 7 : 6);
}

th_value max_pool(th_scope root, th_value x, const test_case *given)
{
    (void)root;
    return pool_with(TH_OP_MAX_POOL2D, x, given);
}

th_value window_pool(th_scope root, th_value x, const test_case *given)
{
    (void)root;
    return pool_with(TH_OP_AVG_POOL2D, x, given);
}

/* `kernel` is the output's size. */
th_value average_pool(th_scope root, th_value x, const test_case *given)
{
    (void)root;
    return th_adaptive_avg_pool2d(x, given->kernel.rows, given->kernel.columns);
}

th_value flatten(th_scope root, th_value x, const test_case *given)
{
    (void)root, (void)given;
    return th_flatten(x);
}

th_value add_relu(th_scope root, th_value x, const test_case *given)
{
    return th_relu(th_add(relu(root, x, given), th_add(x, x)));
}

static th_value conv_norm(th_scope root, const char *name, th_value x, int64_t channels,
                          int64_t kernel, int64_t stride)
{
    th_scope scope = th_child(root, "%s", name);
    th_conv sizes = {.channels = channels,
                     .kernel = kernel,
                     .stride = stride,
                     .padding = kernel / 2,
                     .no_bias = 1};
    return th_batch_norm(scope, "bn", th_conv2d(scope, "conv", x, sizes));
}

th_value residual(th_scope root, th_value x, const test_case *given)
{
    int64_t stride = given->channels == th_dim(x, 1) ? 1 : 2;
    th_value y = th_relu(conv_norm(root, "first", x, given->channels, 3, stride));
    y = conv_norm(root, "second", y, given->channels, 3, 1);
    return th_relu(
        th_add(y, stride == 1 ? x : conv_norm(root, "shortcut", x, given->channels, 1, stride)));
}

/* The batch norm's output has a second reader, so nothing may be fused into it. */
th_value forked(th_scope root, th_value x, const test_case *given)
{
    th_value y = norm(root, x, given);
    return th_add(th_add(th_relu(y), conv(root, y, given)), y);
}

/* The addend comes after the batch norm, and then the sum goes without a ReLU. */
th_value late_addend(th_scope root, th_value x, const test_case *given)
{
    th_value y = norm(root, x, given);
    y = th_add(y, conv(root, x, given));
    return th_add(th_batch_norm(root, "last", x), y);
}

th_value shared_layers(th_scope root, th_value x, const test_case *given)
{
    for (int i = 0; i < 2; i++)
        x = norm_relu(root, conv(root, x, given), given);
    x = th_flatten(th_adaptive_avg_pool2d(x, 1, 1));
    return linear(root, th_relu(linear(root, x, given)), given);
}

th_value plain_network(th_scope root, th_value x, const test_case *given)
{
    x = th_relu(th_conv2d(root, "conv1", x, (th_conv){.channels = given->channels, .kernel = 3}));
    x = th_conv2d(root, "conv2", x, (th_conv){.channels = 2 * given->channels, .kernel = 3});
    x = th_flatten(th_adaptive_avg_pool2d(norm_relu(root, x, given), 2, 2));
    x = th_relu(th_linear(root, "fc1", x, 7));
    return th_linear(root, "fc2", x, given->classes);
}

th_value residual_network(th_scope root, th_value x, const test_case *given)
{
    x = th_max_pool2d(th_relu(conv_norm(root, "stem", x, given->channels, 7, 2)), 3, 2, 1);
    for (int block = 0; block < 2; block++)
        x = residual(th_child(root, "block%d", block), x,
                     &(test_case){.channels = given->channels << block});
    return th_linear(root, "fc", th_flatten(th_adaptive_avg_pool2d(x, 1, 1)), given->classes);
}

th_value activation(th_scope root, th_value x, const test_case *given)
{
    (void)root;
    return th_unary(given->operation, x);
}

th_value norm_activation(th_scope root, th_value x, const test_case *given)
{
    return activation(root, norm(root, x, given), given);
}

th_value conv_activation_conv(th_scope root, th_value x, const test_case *given)
{
    return conv_named(root, "last", activation(root, conv(root, x, given), given), given);
}

th_value layer_norm(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    return th_layer_norm(root, "ln", x, 1e-2);
}

th_value channel_scale(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    const th_shape shape = {TH_FLOAT32, 3, {th_dim(x, 1), 1, 1}};
    const th_initializer ones = th_init(TH_INIT_CONSTANT, 1, 0);
    return th_multiply(x, root.graph->variable(root, "scale", TH_ROLE_PARAMETER, &shape, &ones));
}

th_value gated_product(th_scope root, th_value x, const test_case *given)
{
    (void)root, (void)given;
    return th_multiply(x, th_sigmoid(x));
}

th_value excitation(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    const th_conv sizes = {.channels = th_dim(x, 1), .kernel = 1};
    th_value gate = th_conv2d(root, "gate", th_adaptive_avg_pool2d(x, 1, 1), sizes);
    return th_multiply(x, th_sigmoid(gate));
}

th_value dropped_branch(th_scope root, th_value x, const test_case *given)
{
    return th_add(th_stochastic_depth(norm(root, x, given), 0.4), x);
}

static th_value branch(th_scope root, int index, th_value x, int64_t channels)
{
    const th_conv sizes = {.channels = channels, .kernel = 1};
    return th_conv2d(th_child(root, "%d", index), "conv", x, sizes);
}

th_value concat(th_scope root, th_value x, const test_case *given)
{
    return th_concat(x, branch(root, 0, x, given->channels));
}

th_value concat_rows(th_scope root, th_value x, const test_case *given)
{
    return th_concat(th_concat(linear(root, x, given), x), x);
}

/* Each layer reads all that came before. `kernel.rows` is their number. */
th_value dense_block(th_scope root, th_value x, const test_case *given)
{
    for (int i = 0; i < given->kernel.rows; i++) {
        th_value y = norm_relu(th_child(root, "%d", i), x, given);
        x = th_concat(x, branch(root, i, y, given->channels));
    }
    return norm_relu(root, x, given);
}

th_value dense_network(th_scope root, th_value x, const test_case *given)
{
    x = dense_block(root, branch(root, -1, x, given->channels), given);
    return th_linear(root, "fc", th_flatten(th_adaptive_avg_pool2d(x, 1, 1)), given->classes);
}

/* Two concatenations extend the same one, and the first of them ends after the batch norm to which
 * it is added. */
th_value concat_forked(th_scope root, th_value x, const test_case *given)
{
    th_value stem = concat(root, x, given);
    th_value normal = norm(root, branch(root, 1, stem, 2 * th_dim(stem, 1)), given);
    th_value left = th_concat(stem, branch(root, 2, x, th_dim(stem, 1)));
    th_value right = th_batch_norm(root, "right", th_concat(stem, stem));
    return th_add(th_add(normal, left), right);
}

static th_value conv_norm_silu(th_scope root, const char *name, th_value x, th_conv sizes)
{
    th_scope scope = th_child(root, "%s", name);
    sizes.no_bias = 1;
    return th_silu(th_batch_norm(scope, "bn", th_conv2d(scope, "conv", x, sizes)));
}

th_value inverted_residual(th_scope root, th_value x, const test_case *given)
{
    const int64_t wide = given->channels;
    th_value y = conv_norm_silu(root, "expand", x, (th_conv){.channels = wide, .kernel = 1});
    y = conv_norm_silu(root, "depthwise", y,
                       (th_conv){.channels = wide, .kernel = 3, .padding = 1, .groups = wide});
    y = conv_norm(root, "project", excitation(root, y, given), th_dim(x, 1), 1, 1);
    return th_add(th_stochastic_depth(y, 0.3), x);
}

th_value scaled_block(th_scope root, th_value x, const test_case *given)
{
    th_value y = layer_norm(root, conv(root, x, given), given);
    y = th_gelu(branch(root, 0, y, 2 * given->channels));
    y = channel_scale(root, branch(root, 1, y, given->channels), given);
    return th_add(th_stochastic_depth(y, 0.3), x);
}

static th_value random_layer(th_scope scope, th_value x, uint64_t draw)
{
    static th_value (*const choices[])(th_scope, th_value, const test_case *) = {
        norm,       norm,        norm_relu, norm_activation, relu, activation, layer_norm,
        excitation, window_pool, max_pool,  dropped_branch,  conv, conv,       concat};
    static const uint32_t operations[] = {TH_OP_SILU, TH_OP_GELU, TH_OP_SIGMOID};
    static const int64_t widths[] = {16, 16, 5, 8};
    test_case given = {.channels = widths[draw % 4],
                       .kernel = {3, 3},
                       .stride = {1, 1},
                       .padding = {1, 1},
                       .operation = operations[draw / 4 % 3]};
    if (draw / 12 % 4 == 0)
        given.channels = given.groups = th_dim(x, 1);
    return choices[draw / 48 % TH_COUNT(choices)](scope, x, &given);
}

/* Layers chosen at random, some of which join an earlier result. They meet in ways that no one
 * would think of listing, on which a fusion's conditions depend. */
th_value tangle(th_scope root, th_value x, const test_case *given)
{
    th_value made[12] = {x};
    for (size_t i = 1; i < TH_COUNT(made); i++) {
        const uint64_t draw = th_random(given->tangle, i), way = draw % 8;
        const th_value both[] = {x, made[draw / 16 % i]};
        const th_value a = both[draw / 8 % 2], b = both[1 - draw / 8 % 2];
        if (way < 2 && th_dim(a, 1) == th_dim(b, 1))
            x = way || draw >> 63 ? th_add(a, b) : th_multiply(a, th_sigmoid(b));
        else if (way < 3 && th_dim(a, 1) + th_dim(b, 1) <= 64)
            x = th_concat(a, b);
        else
            x = random_layer(th_child(root, "%zu", i), x, draw >> 16);
        made[i] = x;
    }
    return x;
}

th_value lstm(th_scope root, th_value x, const test_case *given)
{
    return th_lstm(root, "rnn", x, (th_recurrent){.hidden = given->channels});
}

th_value lstm_twice(th_scope root, th_value x, const test_case *given)
{
    return lstm(root, lstm(root, x, given), given);
}

th_value last_step(th_scope root, th_value x, const test_case *given)
{
    (void)root, (void)given;
    return th_last_step(x);
}

/* The ReLU is there for evaluation, where a dropout is no node. */
th_value dropout(th_scope root, th_value x, const test_case *given)
{
    return th_dropout(th_dropout(relu(root, x, given), 0.25), 0.5);
}

th_value conv_dropout(th_scope root, th_value x, const test_case *given)
{
    return conv(root, th_dropout(conv(root, x, given), 0.3), given);
}

th_value norm_dropout(th_scope root, th_value x, const test_case *given)
{
    return th_add(th_dropout(norm(root, x, given), 0.6), th_dropout(x, 1));
}

th_value embedding(th_scope root, th_value ids, const test_case *given)
{
    return th_embedding(root, "embedding", ids, given->vocabulary, given->channels);
}

th_value embedding_twice(th_scope root, th_value ids, const test_case *given)
{
    th_value x = embedding(root, ids, given);
    return th_add(linear(root, x, given), embedding(root, ids, given));
}

th_value language_network(th_scope root, th_value ids, const test_case *given)
{
    const th_recurrent sizes = {.hidden = given->channels + 2, .layers = 2, .dropout = 0.2};
    th_value x = th_lstm(root, "rnn", th_dropout(embedding(root, ids, given), 0.2), sizes);
    return th_linear(root, "fc", x, given->classes);
}

th_value sequence_network(th_scope root, th_value ids, const test_case *given)
{
    th_value x = th_last_step(lstm(root, embedding(root, ids, given), given));
    return th_linear(root, "fc", x, given->target_length);
}

/* Each operation goes into a state of its own. */
void every_operation(const th_update *update)
{
    th_value a = update->parameter, b = update->gradient, rate = update->scalar(update, 0);
    const th_value results[] = {
        th_add(a, b),     th_subtract(rate, b),  th_multiply(a, rate),       th_divide(a, b),
        th_minimum(a, b), th_maximum(a, b),      th_minimum(b, rate),        th_sqrt(th_abs(b)),
        th_greater(a, b), th_select(b, a, rate), th_constant(a.graph, 0.25), a};
    for (size_t i = 0; i < TH_COUNT(results); i++)
        update->assign(update, update->state(update, (char[]){'a' + i, 0}, 0), results[i]);
    update->assign(update, a, update->state(update, "a", 0));
}

static th_value length(th_value a)
{
    return th_sqrt(th_sum(th_multiply(a, a)));
}

/* As LARS: `step` is needed before two sums and again after them. */
void scaled_by_sums(const th_update *update)
{
    th_value step = th_add_scaled(update->gradient, update->parameter, 0.1);
    th_value trust = th_divide(length(update->parameter), length(step));
    th_value momentum = update->state(update, "momentum", 0);
    th_value next = th_add(th_scale(momentum, 0.9), th_multiply(step, trust));
    update->assign(update, momentum, next);
    update->assign(update, update->parameter,
                   th_subtract(update->parameter, th_multiply(next, update->scalar(update, 0))));
}
