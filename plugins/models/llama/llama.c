/* Llama and SmolLM2, as transformers' LlamaForCausalLM, and Qwen2 and Qwen3, which differ from it
 * in their attention. The vocabulary is the classes. */
#include "rotation.h"

enum {
    LLAMA,
    QWEN2, /* biases on queries, keys and values */
    QWEN3  /* norms on queries and keys */
};

static const th_option *const options[] = {
    TH_OPTION("model_type", TH_OPTION_CHOICE, "the family", .fallback = "llama",
              .choices = "llama|qwen2|qwen3"),
    LAYERS_OPTION("num_hidden_layers", .flags = TH_OPTION_REQUIRED),
    SIZE_OPTION("hidden_size", "features of a token", .flags = TH_OPTION_REQUIRED),
    SIZE_OPTION("intermediate_size", "features inside a feed-forward layer",
                .flags = TH_OPTION_REQUIRED),
    SIZE_OPTION("num_attention_heads", "heads of queries", .flags = TH_OPTION_REQUIRED),
    SIZE_OPTION("num_key_value_heads", "heads of keys and values; as many by default"),
    SIZE_OPTION("head_dim",
                "features of a head; by default its share of hidden_size, or 128 for qwen3"),
    SIZE_OPTION("max_position_embeddings", "the most tokens in a sample", .fallback = "2048"),
    ROTATION_OPTIONS,
    ACTIVATION_OPTION("hidden_act", "silu"),
    DROPOUT_OPTION("attention_dropout", "dropout of attention's weights", .fallback = "0"),
    EPSILON_OPTION("rms_norm_eps", "1e-6"),
    INITIALIZER_OPTION,
    TH_OPTION("attention_bias", TH_OPTION_BOOL, "attention's layers have biases",
              .fallback = "false"),
    TH_OPTION("mlp_bias", TH_OPTION_BOOL, "the feed-forward layers have biases",
              .fallback = "false"),
    TH_OPTION("pad_token_id", TH_OPTION_INTEGER, "the token whose embedding is not trained"),
    TH_OPTION("tie_word_embeddings", TH_OPTION_BOOL, "the last layer shares the embedding's weight",
              .fallback = "false"),
    NULL,
};

typedef struct decoder {
    const th_options *set;
    int64_t family, heads, key_heads, head_width;
    rotation positions;
} decoder;

static th_value norm(th_scope scope, const char *name, th_value x, const decoder *self)
{
    return th_rms_norm(scope, name, x, th_option_real(self->set, "rms_norm_eps"));
}

/* `letter` is q, k or v. [N, T, hidden_size] -> [N, heads, T, head_dim] */
static th_value project(th_scope scope, char letter, th_value x, const decoder *self)
{
    const int64_t heads = letter == 'q' ? self->heads : self->key_heads;
    const bool has_bias = self->family == QWEN2 || th_option_integer(self->set, "attention_bias");
    char layer[] = "?_proj", its_norm[] = "?_norm";
    *layer = *its_norm = letter;
    x = th_split_heads(dense(scope, layer, x, heads * self->head_width, has_bias, self->set),
                       heads);
    if (letter == 'v')
        return x;
    return rotation_apply(&self->positions,
                          self->family == QWEN3 ? norm(scope, its_norm, x, self) : x);
}

static th_value attend(th_scope scope, th_value x, const decoder *self)
{
    const th_value query = project(scope, 'q', x, self), key = project(scope, 'k', x, self);
    const th_attend how = {.causal = 1, .dropout = th_option_real(self->set, "attention_dropout")};
    const th_value y = th_join_heads(th_attention(query, key, project(scope, 'v', x, self), how));
    const bool has_bias = self->family != QWEN2 && th_option_integer(self->set, "attention_bias");
    return dense(scope, "o_proj", y, th_last_dim(x), has_bias, self->set);
}

static th_value feed_forward(th_scope scope, th_value x, const decoder *self)
{
    const th_options *set = self->set;
    const int64_t inner = th_option_integer(set, "intermediate_size");
    const bool has_bias = self->family == LLAMA && th_option_integer(set, "mlp_bias");
    const th_value gate =
        activate(dense(scope, "gate_proj", x, inner, has_bias, set), set, "hidden_act");
    const th_value y = th_multiply(gate, dense(scope, "up_proj", x, inner, has_bias, set));
    return dense(scope, "down_proj", y, th_last_dim(x), has_bias, set);
}

static decoder read_options(th_value ids, const th_options *set)
{
    decoder self = {.set = set,
                    .family = th_option_integer(set, "model_type"),
                    .heads = th_option_integer(set, "num_attention_heads"),
                    .head_width = th_option_integer(set, "head_dim")};
    self.key_heads = th_option_is_set(set, "num_key_value_heads")
                         ? divisor(ids, set, "num_key_value_heads", self.heads)
                         : self.heads;
    const int64_t width = th_option_integer(set, "hidden_size");
    if (!self.head_width)
        self.head_width =
            self.family == QWEN3 ? 128 : width / divisor(ids, set, "num_attention_heads", width);
    self.positions = rotation_describe(ids, self.head_width, set);
    return self;
}

/* nn.Embedding with its padding_idx. */
static th_value embed(th_value ids, th_value words, const th_options *set)
{
    const th_value x = th_binary(TH_OP_EMBEDDING, ids, words);
    if (!th_option_is_set(set, "pad_token_id"))
        return x;
    const th_value is_pad = th_equal(ids, th_number(ids, th_option_real(set, "pad_token_id")));
    return th_select(th_reshape(is_pad, th_dim(ids, 0), th_dim(ids, 1), 1), th_detach(x), x);
}

static th_value describe(th_scope root, th_value ids, const th_model_context *context)
{
    const th_options *set = context->options;
    expect_tokens(ids, set, "max_position_embeddings");
    const decoder self = read_options(ids, set);
    const th_scope body = th_child(root, "model");
    const th_value words = embedding_table(body, "embed_tokens", context->classes,
                                           th_option_integer(set, "hidden_size"), set);
    th_value x = embed(ids, words, set);
    for (int i = 0; i < th_option_integer(set, "num_hidden_layers"); i++) {
        const th_scope block = th_child(body, "layers.%d", i);
        th_value y = norm(block, "input_layernorm", x, &self);
        x = th_add(x, attend(th_child(block, "self_attn"), y, &self));
        y = norm(block, "post_attention_layernorm", x, &self);
        x = th_add(x, feed_forward(th_child(block, "mlp"), y, &self));
    }
    x = norm(body, "norm", x, &self);
    return th_option_integer(set, "tie_word_embeddings")
               ? th_binary(TH_OP_LINEAR, x, words)
               : dense(root, "lm_head", x, context->classes, false, set);
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "llama", .options = options, .table = &model,
                    .summary = "transformers' Llama, SmolLM2, Qwen2 and Qwen3, language models"))
