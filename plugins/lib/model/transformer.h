/* What the transformers share. Their options have the names, and where there is one the default,
 * of the keys of config.json, so the host reads and writes that file for them. */
#ifndef MODELS_TRANSFORMER_H
#define MODELS_TRANSFORMER_H

#include <trainhost/plugin.h>

#include <inttypes.h>
#include <stdbool.h>

#define SIZE_OPTION(name, ...)                                                                     \
    TH_OPTION(name, TH_OPTION_INTEGER, __VA_ARGS__, .range = "[1, 16777216]")
#define LAYERS_OPTION(name, ...)                                                                   \
    TH_OPTION(name, TH_OPTION_INTEGER, "blocks", __VA_ARGS__, .range = "[1, 1000]")
#define DROPOUT_OPTION(name, ...) TH_OPTION(name, TH_OPTION_REAL, __VA_ARGS__, .range = "[0, 1)")
#define EPSILON_OPTION(name, usual)                                                                \
    TH_OPTION(name, TH_OPTION_REAL, "of the norms", .fallback = (usual), .range = "(0, 1]")
#define ACTIVATION_OPTION(name, usual)                                                             \
    TH_OPTION(name, TH_OPTION_CHOICE, "in the feed-forward layers", .fallback = (usual),           \
              .choices = "gelu|gelu_new|gelu_pytorch_tanh|relu|silu")
#define INITIALIZER_OPTION                                                                         \
    TH_OPTION("initializer_range", TH_OPTION_REAL, "the standard deviation of new weights",        \
              .fallback = "0.02", .range = "[0, 10]")

/* `name` is an ACTIVATION_OPTION. */
static inline th_value activate(th_value x, const th_options *options, const char *name)
{
    static const uint32_t operations[] = {TH_OP_GELU, TH_OP_GELU_TANH, TH_OP_GELU_TANH, TH_OP_RELU,
                                          TH_OP_SILU};
    return th_unary(operations[th_option_integer(options, name)], x);
}

static inline th_initializer new_weights(const th_options *options)
{
    return th_init_normal(th_option_real(options, "initializer_range"));
}

static inline th_value dense(th_scope scope, const char *name, th_value x, int64_t features,
                             bool has_bias, const th_options *options)
{
    const th_dense layer = {.features = features,
                            .no_bias = !has_bias,
                            .weight = new_weights(options),
                            .bias = th_init_constant(0)};
    return th_linear_with(scope, name, x, layer);
}

/* The weight of the nn.Embedding `name`. */
static inline th_value embedding_table(th_scope scope, const char *name, int64_t rows,
                                       int64_t width, const th_options *options)
{
    return th_matrix(th_child(scope, "%s", name), "weight", rows, width, new_weights(options));
}

TH_PRINTF(2, 3) static inline void refuse(th_value x, const char *format, ...)
{
    char message[320];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    x.graph->refuse(x.graph, message);
}

/* `positions` names the option that limits a sample's length. */
static inline void expect_tokens(th_value ids, const th_options *options, const char *positions)
{
    const th_shape shape = th_shape_of(ids);
    if (shape.type != TH_INT64 || shape.rank != 2)
        refuse(ids, "it reads rows of token ids; use the data set text, tokens or table");
    else if (shape.dims[1] > th_option_integer(options, positions))
        refuse(ids, "a sample has %" PRId64 " tokens, but %s is %" PRId64 "; lower `block`",
               shape.dims[1], positions, th_option_integer(options, positions));
}

/* The option `name`, which must divide `whole`. */
static inline int64_t divisor(th_value x, const th_options *options, const char *name,
                              int64_t whole)
{
    const int64_t parts = th_option_integer(options, name);
    if (whole % parts)
        refuse(x, "%s is %" PRId64 ", which does not divide %" PRId64, name, parts, whole);
    return parts;
}

/* qkv: [N, T, 3 * width] -> [N, T, width] */
static inline th_value attend_packed(th_value qkv, int64_t heads, th_attend how)
{
    const int64_t width = th_last_dim(qkv) / 3;
    th_value parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = th_split_heads(th_narrow(qkv, -1, i * width, width), heads);
    return th_join_heads(th_attention(parts[0], parts[1], parts[2], how));
}

/* BERT's, with the layers query, key and value. x: [N, T, width] */
static inline th_value self_attention(th_scope scope, th_value x, bool has_bias, th_value mask,
                                      const th_options *options)
{
    static const char *const names[] = {"query", "key", "value"};
    const int64_t width = th_last_dim(x), heads = divisor(x, options, "num_attention_heads", width);
    th_value parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = th_split_heads(dense(scope, names[i], x, width, has_bias, options), heads);
    const th_attend how = {.dropout = th_option_real(options, "attention_probs_dropout_prob"),
                           .mask = mask};
    return th_join_heads(th_attention(parts[0], parts[1], parts[2], how));
}

/* [N, T, width] -> [N, width] */
static inline th_value first_token(th_value x)
{
    return th_reshape(th_narrow(x, 1, 0, 1), th_dim(x, 0), th_dim(x, 2));
}

#endif
