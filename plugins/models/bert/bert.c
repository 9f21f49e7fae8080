/* BERT, as transformers' BertForSequenceClassification. No token attends to padding. A second
 * input gives the tokens' types. */
#include "../../lib/model/transformer.h"

#define HIDDEN_SCORE (-1e30)

static const th_option *const options[] = {
    LAYERS_OPTION("num_hidden_layers", .fallback = "12"),
    SIZE_OPTION("hidden_size", "features of a token", .fallback = "768"),
    SIZE_OPTION("intermediate_size", "features inside a feed-forward layer", .fallback = "3072"),
    SIZE_OPTION("num_attention_heads", "heads of attention", .fallback = "12"),
    SIZE_OPTION("vocab_size", "kinds of token", .fallback = "30522"),
    SIZE_OPTION("type_vocab_size", "texts in a sample, at most", .fallback = "2"),
    SIZE_OPTION("max_position_embeddings", "the most tokens in a sample", .fallback = "512"),
    TH_OPTION("pad_token_id", TH_OPTION_INTEGER, "the token that fills short samples",
              .fallback = "0"),
    ACTIVATION_OPTION("hidden_act", "gelu"),
    DROPOUT_OPTION("hidden_dropout_prob", "dropout of the embeddings, and of what a layer adds",
                   .fallback = "0.1"),
    DROPOUT_OPTION("attention_probs_dropout_prob", "dropout of attention's weights",
                   .fallback = "0.1"),
    DROPOUT_OPTION("classifier_dropout", "before the last layer; hidden_dropout_prob by default"),
    EPSILON_OPTION("layer_norm_eps", "1e-12"),
    INITIALIZER_OPTION,
    NULL,
};

static th_value norm(th_scope scope, th_value x, const th_options *set)
{
    return th_layer_norm(scope, "LayerNorm", x, th_option_real(set, "layer_norm_eps"));
}

/* `rows` names the option that gives the table's. */
static th_value table(th_scope scope, const char *name, const char *rows, const th_options *set)
{
    return embedding_table(scope, name, th_option_integer(set, rows),
                           th_option_integer(set, "hidden_size"), set);
}

static th_value embed(th_scope scope, th_value ids, const th_model_context *context)
{
    const th_options *set = context->options;
    const th_value words = table(scope, "word_embeddings", "vocab_size", set);
    const th_value positions = table(scope, "position_embeddings", "max_position_embeddings", set);
    th_value types = table(scope, "token_type_embeddings", "type_vocab_size", set);
    types = context->input_count > 1 ? th_binary(TH_OP_EMBEDDING, context->input(context, 1), types)
                                     : th_narrow(types, 0, 0, 1);
    th_value x = th_add(th_binary(TH_OP_EMBEDDING, ids, words), types);
    x = th_add(x, th_narrow(positions, 0, 0, th_dim(ids, 1)));
    return th_dropout(norm(scope, x, set), th_option_real(set, "hidden_dropout_prob"));
}

/* Adds the projection of y to x. */
static th_value add_and_norm(th_scope scope, th_value x, th_value y, const th_options *set)
{
    y = dense(scope, "dense", y, th_last_dim(x), true, set);
    return norm(scope, th_add(th_dropout(y, th_option_real(set, "hidden_dropout_prob")), x), set);
}

/* x: [N, T, hidden_size]; mask: [N, 1, 1, T] */
static th_value encode(th_scope block, th_value x, th_value mask, const th_options *set)
{
    th_value y = self_attention(th_child(block, "attention.self"), x, true, mask, set);
    x = add_and_norm(th_child(block, "attention.output"), x, y, set);
    y = dense(block, "intermediate.dense", x, th_option_integer(set, "intermediate_size"), true,
              set);
    return add_and_norm(th_child(block, "output"), x, activate(y, set, "hidden_act"), set);
}

static th_value describe(th_scope root, th_value ids, const th_model_context *context)
{
    const th_options *set = context->options;
    const th_scope body = th_child(root, "bert");
    expect_tokens(ids, set, "max_position_embeddings");
    const th_value is_pad = th_equal(ids, th_number(ids, th_option_real(set, "pad_token_id")));
    const th_value mask = th_reshape(th_scale(is_pad, HIDDEN_SCORE), th_dim(ids, 0), 1, 1, -1);
    th_value x = embed(th_child(body, "embeddings"), ids, context);
    for (int i = 0; i < th_option_integer(set, "num_hidden_layers"); i++)
        x = encode(th_child(body, "encoder.layer.%d", i), x, mask, set);
    x = th_tanh(dense(body, "pooler.dense", first_token(x), th_last_dim(x), true, set));
    const char *dropout =
        th_option_is_set(set, "classifier_dropout") ? "classifier_dropout" : "hidden_dropout_prob";
    return dense(root, "classifier", th_dropout(x, th_option_real(set, dropout)), context->classes,
                 true, set);
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "bert", .options = options, .table = &model,
                    .summary = "transformers' BERT, which classifies a text or a pair"))
