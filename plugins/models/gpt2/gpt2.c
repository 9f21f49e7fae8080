/* GPT-2, as transformers' GPT2LMHeadModel. The vocabulary is the classes. */
#include "../../lib/model/transformer.h"

static const th_option *const options[] = {
    LAYERS_OPTION("n_layer", .fallback = "12"),
    SIZE_OPTION("n_embd", "features of a token", .fallback = "768"),
    SIZE_OPTION("n_head", "heads of attention", .fallback = "12"),
    SIZE_OPTION("n_inner", "features inside a feed-forward layer; 4 * n_embd by default"),
    SIZE_OPTION("n_positions", "the most tokens in a sample", .fallback = "1024"),
    ACTIVATION_OPTION("activation_function", "gelu_new"),
    DROPOUT_OPTION("embd_pdrop", "dropout of the embeddings", .fallback = "0.1"),
    DROPOUT_OPTION("attn_pdrop", "dropout of attention's weights", .fallback = "0.1"),
    DROPOUT_OPTION("resid_pdrop", "dropout of what a layer adds", .fallback = "0.1"),
    EPSILON_OPTION("layer_norm_epsilon", "1e-5"),
    INITIALIZER_OPTION,
    TH_OPTION("scale_attn_weights", TH_OPTION_BOOL,
              "divide attention's scores by the root of a head's width", .fallback = "true"),
    TH_OPTION("scale_attn_by_inverse_layer_idx", TH_OPTION_BOOL,
              "and by the block's number, from 1", .fallback = "false"),
    TH_OPTION("tie_word_embeddings", TH_OPTION_BOOL, "the last layer shares the embedding's weight",
              .fallback = "true"),
    NULL,
};

/* transformers' Conv1D: a linear layer whose weight is [in, out]. */
static th_value project(th_scope block, const char *name, th_value x, int64_t features,
                        th_initializer first)
{
    const th_scope layer = th_child(block, "%s", name);
    const th_value y = th_matmul(x, th_matrix(layer, "weight", th_last_dim(x), features, first));
    return th_add(y, th_vector(layer, "bias", TH_ROLE_PARAMETER, features, th_init_constant(0)));
}

static th_value norm(th_scope scope, const char *name, th_value x, const th_options *set)
{
    return th_layer_norm(scope, name, x, th_option_real(set, "layer_norm_epsilon"));
}

/* Adds the projection of y to x. Its first weights shrink with the depth. */
static th_value add_projected(th_scope block, const char *name, th_value x, th_value y,
                              const th_options *set)
{
    th_initializer first = new_weights(set);
    first.b /= sqrt(2 * th_option_real(set, "n_layer"));
    y = project(block, name, y, th_last_dim(x), first);
    return th_add(x, th_dropout(y, th_option_real(set, "resid_pdrop")));
}

/* x: [N, T, n_embd] */
static th_value decode(th_scope block, th_value x, int number, const th_options *set)
{
    const int64_t width = th_last_dim(x), heads = divisor(x, set, "n_head", width);
    th_attend how = {.causal = 1, .scale = 1, .dropout = th_option_real(set, "attn_pdrop")};
    if (th_option_integer(set, "scale_attn_weights"))
        how.scale /= sqrt((double)width / (double)heads);
    if (th_option_integer(set, "scale_attn_by_inverse_layer_idx"))
        how.scale /= number + 1;
    th_value y =
        project(block, "attn.c_attn", norm(block, "ln_1", x, set), 3 * width, new_weights(set));
    x = add_projected(block, "attn.c_proj", x, attend_packed(y, heads, how), set);

    const int64_t inner =
        th_option_is_set(set, "n_inner") ? th_option_integer(set, "n_inner") : 4 * width;
    y = project(block, "mlp.c_fc", norm(block, "ln_2", x, set), inner, new_weights(set));
    return add_projected(block, "mlp.c_proj", x, activate(y, set, "activation_function"), set);
}

static th_value describe(th_scope root, th_value ids, const th_model_context *context)
{
    const th_options *set = context->options;
    const th_scope body = th_child(root, "transformer");
    const int64_t width = th_option_integer(set, "n_embd");
    expect_tokens(ids, set, "n_positions");
    const th_value words = embedding_table(body, "wte", context->classes, width, set);
    const th_value positions =
        embedding_table(body, "wpe", th_option_integer(set, "n_positions"), width, set);
    th_value x =
        th_add(th_binary(TH_OP_EMBEDDING, ids, words), th_narrow(positions, 0, 0, th_dim(ids, 1)));
    x = th_dropout(x, th_option_real(set, "embd_pdrop"));
    for (int i = 0; i < th_option_integer(set, "n_layer"); i++)
        x = decode(th_child(body, "h.%d", i), x, i, set);
    x = norm(body, "ln_f", x, set);
    return th_option_integer(set, "tie_word_embeddings")
               ? th_binary(TH_OP_LINEAR, x, words)
               : dense(root, "lm_head", x, context->classes, false, set);
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "gpt2", .options = options, .table = &model,
                    .summary = "transformers' GPT-2, a language model"))
