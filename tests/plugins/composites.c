/* A model with a branch for each composite, whose scores are added. test_composites.py has its
 * twin. */
#include <math.h>
#include <trainhost/plugin.h>

/* Each takes [N, 4, 7, 7]. */

static th_value activations(th_scope scope, th_value x)
{
    (void)scope;
    x = th_scale(x, 8);
    const th_value all[] = {
        th_gelu_tanh(x),      th_leaky_relu(x, 0.2), th_elu(x),       th_softplus(x),
        th_hardtanh(x, 0, 6), th_hardsigmoid(x),     th_hardswish(x), th_tanh(x)};
    for (size_t i = 0; i < TH_COUNT(all); i++)
        x = i ? th_cat(x, all[i], 2) : all[0];
    return th_scale(x, 0.1);
}

static th_value softmaxes(th_scope scope, th_value x)
{
    (void)scope;
    return th_add(th_softmax(x, 1), th_log_softmax(x, -2));
}

static th_value norms(th_scope scope, th_value x)
{
    return th_rms_norm(scope, "rms", th_group_norm(scope, "group", x, 2), 1e-6);
}

static th_value dilated(th_scope scope, th_value x)
{
    x = th_conv2d(scope, "first", x,
                  (th_conv){.channels = 6, .kernel = 3, .padding = 2, .dilation = 2, .groups = 2});
    return th_conv2d(
        scope, "second", x,
        (th_conv){.channels = 3, .kernel = 2, .stride = 2, .padding = 1, .dilation = 3});
}

static th_value transposed(th_scope scope, th_value x)
{
    x = th_conv_transpose2d(scope, "first", x,
                            (th_conv){.channels = 6,
                                      .kernel = 3,
                                      .stride = 2,
                                      .padding = 1,
                                      .output_padding = 1,
                                      .groups = 2});
    return th_conv_transpose2d(scope, "second", x,
                               (th_conv){.channels = 2, .kernel = 2, .stride = 2, .no_bias = 1});
}

static th_value one_dimensional(th_scope scope, th_value x)
{
    x = th_reshape(x, th_dim(x, 0), 4, -1);
    x = th_conv1d(scope, "first", x, (th_conv){.channels = 5, .kernel = 3, .padding = 1});
    return th_conv1d(scope, "second", x,
                     (th_conv){.channels = 3, .kernel = 4, .stride = 2, .dilation = 2});
}

static th_value upsampled(th_scope scope, th_value x)
{
    (void)scope;
    x = th_interpolate(TH_OP_UPSAMPLE_BILINEAR2D, x, 10, 5);
    x = th_interpolate(TH_OP_UPSAMPLE_NEAREST2D, x, 13, 4);
    x = th_interpolate(TH_OP_UPSAMPLE_NEAREST2D, x, 26, 4);
    const th_attribute aligned[] = {
        {TH_ATTRIBUTE_OUTPUT_H, 9}, {TH_ATTRIBUTE_OUTPUT_W, 6}, {TH_ATTRIBUTE_ALIGN_CORNERS, 1}};
    return x.graph->apply(x.graph, TH_OP_UPSAMPLE_BILINEAR2D, &x, 1, aligned, 3);
}

/* Four heads of queries share two of keys. The mask leaves the first query nothing. */
static th_value attended(th_scope scope, th_value x)
{
    (void)scope;
    const th_value query = th_rotary(th_narrow(th_scale(x, 4), 3, 0, 6), 100);
    const th_value key = th_narrow(th_narrow(x, 1, 2, 2), 3, 1, 6), value = th_slice(x, 1, 0, 2, 2);
    const th_value causal = th_attention(query, key, value, (th_attend){.causal = 1});
    const th_value steps = th_arange(x.graph, 7), asking = th_reshape(steps, 7, 1);
    const th_value mask =
        th_select(th_greater(asking, steps), th_cos(steps), th_number(x, -INFINITY));
    return th_add(causal, th_attention(query, key, value, (th_attend){.mask = mask, .scale = 0.7}));
}

/* A class token, a table of positions, and picks that depend on the data. */
static th_value tokens(th_scope scope, th_value x)
{
    const int64_t batch = th_dim(x, 0);
    const th_value token = th_parameter(scope, "token", th_init_normal(1), 1, 1, 4);
    x = th_cat(th_expand(token, batch, 1, 4), th_transpose(th_reshape(x, batch, 4, 49), 1, 2), 1);
    x = th_multiply(x, th_expand(th_arange(x.graph, 4), batch, 50, 4));
    x = th_add(x, th_parameter(scope, "positions", th_init_normal(1), 50, 4));
    const th_value highest = th_argmax(x, 2);
    const th_value sums = th_scatter_add(th_max_over(x, 2), 1, highest, 4);
    const th_value picked = th_gather(th_pad(x, 2, 1, 0, 0.5), 2, highest);
    return th_matmul(th_scale(th_cat(picked, sums, 1), 0.1), th_mean_over(x, 1));
}

static th_value describe(th_scope root, th_value input, const th_model_context *context)
{
    static const struct {
        const char *name;
        th_value (*describe)(th_scope scope, th_value x);
    } branches[] = {{"activations", activations},
                    {"softmaxes", softmaxes},
                    {"norms", norms},
                    {"dilated", dilated},
                    {"transposed", transposed},
                    {"one_dimensional", one_dimensional},
                    {"upsampled", upsampled},
                    {"attended", attended},
                    {"tokens", tokens}};
    th_value scores = th_number(input, 0);
    for (size_t i = 0; i < TH_COUNT(branches); i++) {
        const th_scope scope = th_child(root, "%s", branches[i].name);
        th_value x =
            th_conv2d(scope, "stem", input, (th_conv){.channels = 4, .kernel = 4, .stride = 4});
        x = th_flatten(branches[i].describe(scope, x));
        scores = th_add(scores, th_linear(scope, "head", x, context->classes));
    }
    return scores;
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "composites", .table = &model,
                    .summary = "a branch for each composite"))
