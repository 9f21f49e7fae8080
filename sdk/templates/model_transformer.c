/* A model made of SDK 2's operations: a small causal transformer for text, whose last layer shares
 * the embedding's weight. */
#ifndef TH_TARGET_SDK
#define TH_TARGET_SDK 2
#endif
#include <trainhost/plugin.h>

static const th_option *const options[] = {
    TH_OPTION("width", TH_OPTION_INTEGER, "features of a position", .fallback = "32",
              .range = "[1, inf)"),
    TH_OPTION("heads", TH_OPTION_INTEGER, "of attention", .fallback = "4", .range = "[1, inf)"),
    TH_OPTION("layers", TH_OPTION_INTEGER, "blocks", .fallback = "2", .range = "[1, 1000]"),
    NULL,
};

/* x: [N, T, width] */
static th_value block(th_scope scope, th_value x, int64_t heads)
{
    const int64_t width = th_last_dim(x);
    th_value y = th_linear(scope, "qkv", th_layer_norm(scope, "norm1", x, 1e-5), 3 * width);
    th_value parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = th_split_heads(th_narrow(y, -1, i * width, width), heads);
    y = th_attention(parts[0], parts[1], parts[2], (th_attend){.causal = 1});
    x = th_add(x, th_linear(scope, "mix", th_join_heads(y), width));

    y = th_linear(scope, "up", th_layer_norm(scope, "norm2", x, 1e-5), 4 * width);
    return th_add(x, th_linear(scope, "down", th_gelu(y), width));
}

static th_value describe(th_scope root, th_value ids, const th_model_context *context)
{
    const int64_t width = th_option_integer(context->options, "width");
    const th_initializer small = th_init_normal(0.02);
    const th_value words = th_parameter(root, "words", small, context->classes, width);
    th_value x = th_binary(TH_OP_EMBEDDING, ids, words);
    x = th_add(x, th_parameter(root, "positions", small, th_dim(ids, 1), width));
    for (int i = 0; i < th_option_integer(context->options, "layers"); i++)
        x = block(th_child(root, "blocks.%d", i), x, th_option_integer(context->options, "heads"));
    return th_binary(TH_OP_LINEAR, th_layer_norm(root, "norm", x, 1e-5), words);
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "transformer", .options = options,
                    .table = &model, .summary = "a small causal transformer"))
