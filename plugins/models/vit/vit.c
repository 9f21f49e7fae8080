/* The vision transformer, as transformers' ViTForImageClassification or timm's VisionTransformer.
 */
#include "../../lib/model/transformer.h"

static const th_option *const options[] = {
    TH_OPTION("library", TH_OPTION_CHOICE, "whose tensor names it has", .fallback = "transformers",
              .choices = "transformers|timm"),
    LAYERS_OPTION("num_hidden_layers", .fallback = "12"),
    SIZE_OPTION("hidden_size", "features of a patch", .fallback = "768"),
    SIZE_OPTION("intermediate_size", "features inside a feed-forward layer", .fallback = "3072"),
    SIZE_OPTION("num_attention_heads", "heads of attention", .fallback = "12"),
    SIZE_OPTION("image_size", "the side of an image, or [height, width]", .fallback = "224",
                .min_items = 1, .max_items = 2),
    SIZE_OPTION("patch_size", "the side of a patch", .fallback = "16"),
    ACTIVATION_OPTION("hidden_act", "gelu"),
    DROPOUT_OPTION("hidden_dropout_prob", "dropout of the embeddings, and of what a layer adds",
                   .fallback = "0"),
    DROPOUT_OPTION("attention_probs_dropout_prob", "dropout of attention's weights",
                   .fallback = "0"),
    EPSILON_OPTION("layer_norm_eps", "1e-12"),
    INITIALIZER_OPTION,
    TH_OPTION("qkv_bias", TH_OPTION_BOOL, "queries, keys and values have biases",
              .fallback = "true"),
    NULL,
};

typedef struct naming {
    const char *patches, *class_token, *positions, *blocks, *last_norm, *head;
    const char *norms[2], *mix, *up, *down; /* in a block */
    const char *qkv;                        /* NULL where they are three layers */
} naming;

static const naming namings[] = {
    {"vit.embeddings.patch_embeddings.projection",
     "vit.embeddings.cls_token",
     "vit.embeddings.position_embeddings",
     "vit.encoder.layer",
     "vit.layernorm",
     "classifier",
     {"layernorm_before", "layernorm_after"},
     "attention.output.dense",
     "intermediate.dense",
     "output.dense",
     NULL},
    {"patch_embed.proj",
     "cls_token",
     "pos_embed",
     "blocks",
     "norm",
     "head",
     {"norm1", "norm2"},
     "attn.proj",
     "mlp.fc1",
     "mlp.fc2",
     "attn.qkv"},
};

static th_value norm(th_scope scope, const char *name, th_value x, const th_options *set)
{
    return th_layer_norm(scope, name, x, th_option_real(set, "layer_norm_eps"));
}

static th_value drop(th_value x, const th_options *set)
{
    return th_dropout(x, th_option_real(set, "hidden_dropout_prob"));
}

static void expect_images(th_value x, const th_options *set)
{
    const int64_t height = set->integer(set, "image_size", 0);
    const int64_t width = set->integer(set, "image_size", set->count(set, "image_size") - 1);
    if (th_shape_of(x).rank != 4 || th_dim(x, 2) != height || th_dim(x, 3) != width)
        refuse(x,
               "its image_size is %" PRId64 "x%" PRId64 "; bring the images to that with `resize`",
               height, width);
}

/* [N, C, H, W] -> [N, 1 + patches, hidden_size] */
static th_value embed(th_scope root, th_value x, const naming *names, const th_options *set)
{
    const int64_t width = th_option_integer(set, "hidden_size"), count = th_dim(x, 0);
    const int64_t side = th_option_integer(set, "patch_size");
    const th_value token = th_parameter(root, names->class_token, new_weights(set), 1, 1, width);
    const th_conv cut = {.channels = width,
                         .kernel = side,
                         .stride = side,
                         .weight = new_weights(set),
                         .bias = th_init_constant(0)};
    x = th_permute(th_conv2d(root, names->patches, x, cut), 0, 2, 3, 1);
    x = th_cat(th_expand(token, count, 1, width), th_reshape(x, count, -1, width), 1);
    return drop(
        th_add(x, th_parameter(root, names->positions, new_weights(set), 1, th_dim(x, 1), width)),
        set);
}

static th_value attend(th_scope block, th_value x, const naming *names, const th_options *set)
{
    const bool has_bias = th_option_integer(set, "qkv_bias");
    if (!names->qkv)
        return self_attention(th_child(block, "attention.attention"), x, has_bias, (th_value){0},
                              set);
    const int64_t width = th_last_dim(x), heads = divisor(x, set, "num_attention_heads", width);
    const th_attend how = {.dropout = th_option_real(set, "attention_probs_dropout_prob")};
    return attend_packed(dense(block, names->qkv, x, 3 * width, has_bias, set), heads, how);
}

static th_value encode(th_scope block, th_value x, const naming *names, const th_options *set)
{
    const int64_t width = th_last_dim(x), inner = th_option_integer(set, "intermediate_size");
    th_value y = attend(block, norm(block, names->norms[0], x, set), names, set);
    x = th_add(x, drop(dense(block, names->mix, y, width, true, set), set));
    y = dense(block, names->up, norm(block, names->norms[1], x, set), inner, true, set);
    y = dense(block, names->down, activate(y, set, "hidden_act"), width, true, set);
    return th_add(x, drop(y, set));
}

static th_value describe(th_scope root, th_value x, const th_model_context *context)
{
    const th_options *set = context->options;
    const naming *names = &namings[th_option_integer(set, "library")];
    expect_images(x, set);
    x = embed(root, x, names, set);
    for (int i = 0; i < th_option_integer(set, "num_hidden_layers"); i++)
        x = encode(th_child(root, "%s.%d", names->blocks, i), x, names, set);
    x = norm(root, names->last_norm, first_token(x), set);
    return dense(root, names->head, x, context->classes, true, set);
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "vit", .options = options, .table = &model,
                    .summary = "transformers' and timm's vision transformer"))
