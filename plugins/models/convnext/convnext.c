/* ConvNeXt-Tiny, as torchvision, timm and transformers define it. */
#include <trainhost/plugin.h>

#include <stdbool.h>

#define EPSILON 1e-6
#define DEVIATION 0.02

static const th_option *const options[] = {
    TH_OPTION("stochastic_depth_prob", TH_OPTION_REAL,
              "a sample's chance to skip a block rises from 0 to this", .fallback = "0.1",
              .range = "[0, 1)"),
    TH_OPTION("layer_scale", TH_OPTION_REAL, "the factor on each block's output at the start",
              .fallback = "1e-6", .range = "[0, 1]"),
    TH_OPTION("library", TH_OPTION_CHOICE, "whose tensor names it has", .fallback = "torchvision",
              .choices = "torchvision|timm|transformers"),
    NULL,
};

enum {
    TORCHVISION,
    TIMM,
    TRANSFORMERS
};

typedef struct naming {
    const char *stem, *stem_norm, *last_norm, *head;
    const char *scale, *depthwise, *norm, *up, *down; /* in a block */
    const char *stages, *downsample, *blocks;         /* NULL where they are numbered in turn */
} naming;

static const naming namings[] = {
    [TORCHVISION] = {"features.0.0", "features.0.1", "classifier.0", "classifier.2", "layer_scale",
                     "block.0", "block.2", "block.3", "block.5", NULL, NULL, NULL},
    [TIMM] = {"stem.0", "stem.1", "head.norm", "head.fc", "gamma", "conv_dw", "norm", "mlp.fc1",
              "mlp.fc2", "stages", "downsample", "blocks"},
    [TRANSFORMERS] = {"convnext.embeddings.patch_embeddings", "convnext.embeddings.layernorm",
                      "convnext.layernorm", "classifier", "layer_scale_parameter", "dwconv",
                      "layernorm", "pwconv1", "pwconv2", "convnext.encoder.stages",
                      "downsampling_layer", "layers"},
};

#define BLOCKS 18 /* in all stages */
static const int stage_blocks[] = {3, 3, 9, 3};

static th_value convolve(th_scope scope, const char *name, th_value x, th_conv conv)
{
    conv.weight = th_init_normal(DEVIATION);
    conv.bias = th_init_constant(0);
    return th_conv2d(scope, name, x, conv);
}

static th_value linear(th_scope scope, const char *name, th_value x, int64_t features)
{
    const th_dense dense = {.features = features,
                            .per_pixel = 1,
                            .weight = th_init_normal(DEVIATION),
                            .bias = th_init_constant(0)};
    return th_linear_with(scope, name, x, dense);
}

static th_value residual(th_scope block, const naming *names, th_value x, double first_scale,
                         double skipping)
{
    int64_t channels = th_dim(x, 1);
    const th_initializer start = th_init_constant(first_scale);
    th_value scale =
        names == &namings[TORCHVISION]
            ? th_parameter(block, names->scale, start, channels, 1, 1)
            : th_reshape(th_parameter(block, names->scale, start, channels), channels, 1, 1);

    const th_conv depthwise = {.channels = channels, .kernel = 7, .padding = 3, .groups = channels};
    th_value y =
        th_layer_norm(block, names->norm, convolve(block, names->depthwise, x, depthwise), EPSILON);
    y = th_gelu(linear(block, names->up, y, 4 * channels));
    y = th_multiply(linear(block, names->down, y, channels), scale);
    return th_add(th_stochastic_depth(y, skipping), x);
}

static th_scope stage_scope(th_scope root, const naming *names, int stage, bool of_blocks)
{
    return names->stages ? th_child(root, "%s.%d.%s", names->stages, stage,
                                    of_blocks ? names->blocks : names->downsample)
                         : th_child(root, "features.%d", 2 * stage + of_blocks);
}

/* Halves the height and the width, and doubles the channels. */
static th_value downsample(th_scope scope, th_value x)
{
    const th_conv conv = {.channels = 2 * th_dim(x, 1), .kernel = 2, .stride = 2};
    return convolve(scope, "1", th_layer_norm(scope, "0", x, EPSILON), conv);
}

static th_value describe(th_scope root, th_value x, const th_model_context *context)
{
    double skipping = th_option_real(context->options, "stochastic_depth_prob");
    double first_scale = th_option_real(context->options, "layer_scale");
    const int64_t library = th_option_integer(context->options, "library");
    const naming *names = &namings[library];
    x = convolve(root, names->stem, x, (th_conv){.channels = 96, .kernel = 4, .stride = 4});
    x = th_layer_norm(root, names->stem_norm, x, EPSILON);
    int depth = 0;
    for (int stage = 0; stage < 4; stage++) {
        if (stage > 0)
            x = downsample(stage_scope(root, names, stage, false), x);
        for (int block = 0; block < stage_blocks[stage]; block++)
            x = residual(th_child(stage_scope(root, names, stage, true), "%d", block), names, x,
                         first_scale, skipping * depth++ / (BLOCKS - 1));
    }
    x = th_layer_norm(root, names->last_norm, th_global_avg_pool(x),
                      library == TRANSFORMERS ? 1e-12 : EPSILON);
    return linear(root, names->head, x, context->classes);
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "convnext_tiny", .options = options,
                    .table = &model, .summary = "torchvision's ConvNeXt-Tiny"))
