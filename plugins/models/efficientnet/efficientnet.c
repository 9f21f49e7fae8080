/* EfficientNet-B0, as torchvision and timm define it. */
#include <trainhost/plugin.h>

static const th_option *const options[] = {
    TH_OPTION("dropout", TH_OPTION_REAL, "the share dropped before the last layer",
              .fallback = "0.2", .range = "[0, 1)"),
    TH_OPTION("stochastic_depth_prob", TH_OPTION_REAL,
              "a sample's chance to skip a block rises from 0 towards this", .fallback = "0.2",
              .range = "[0, 1)"),
    TH_OPTION("library", TH_OPTION_CHOICE, "whose tensor names it has", .fallback = "torchvision",
              .choices = "torchvision|timm"),
    NULL,
};

typedef struct unit_names {
    const char *conv, *norm;
} unit_names;

typedef struct block_names {
    unit_names expand, depthwise;
    const char *squeeze, *excite;
    unit_names project;
} block_names;

typedef struct naming {
    unit_names stem, last;
    const char *stages;
    int first_stage;
    const char *head;
    block_names plain, expanding;
} naming;

#define UNIT(scope)                                                                                \
    {                                                                                              \
        scope ".0", scope ".1"                                                                     \
    }

static const naming namings[] = {
    {UNIT("features.0"),
     UNIT("features.8"),
     "features",
     1,
     "classifier.1",
     {{NULL, NULL}, UNIT("block.0"), "block.1.fc1", "block.1.fc2", UNIT("block.2")},
     {UNIT("block.0"), UNIT("block.1"), "block.2.fc1", "block.2.fc2", UNIT("block.3")}},
    {{"conv_stem", "bn1"},
     {"conv_head", "bn2"},
     "blocks",
     0,
     "classifier",
     {{NULL, NULL}, {"conv_dw", "bn1"}, "se.conv_reduce", "se.conv_expand", {"conv_pw", "bn2"}},
     {{"conv_pw", "bn1"},
      {"conv_dw", "bn2"},
      "se.conv_reduce",
      "se.conv_expand",
      {"conv_pwl", "bn3"}}},
};

typedef struct stage {
    int64_t expansion;
    int64_t kernel;
    int64_t stride; /* of its first block */
    int64_t channels;
    int blocks;
} stage;

#define BLOCKS 16 /* in all stages */
static const stage stages[] = {{1, 3, 1, 16, 1}, {6, 3, 2, 24, 2},  {6, 5, 2, 40, 2},
                               {6, 3, 2, 80, 3}, {6, 5, 1, 112, 3}, {6, 5, 2, 192, 4},
                               {6, 3, 1, 320, 1}};

static th_value convolve(th_scope scope, const char *name, th_value x, th_conv conv)
{
    conv.padding = conv.kernel / 2;
    conv.weight = th_init_kaiming(conv.channels * conv.kernel * conv.kernel);
    conv.bias = th_init_constant(0);
    return th_conv2d(scope, name, x, conv);
}

static th_value conv_bn(th_scope scope, unit_names names, th_value x, th_conv conv)
{
    conv.no_bias = 1;
    return th_batch_norm(scope, names.norm, convolve(scope, names.conv, x, conv));
}

static th_conv pointwise(int64_t channels)
{
    return (th_conv){.channels = channels, .kernel = 1};
}

/* Weighs each channel by a gate computed from the means of all. */
static th_value squeeze_excite(th_scope scope, const block_names *names, th_value x, int64_t narrow)
{
    th_value gate =
        convolve(scope, names->squeeze, th_adaptive_avg_pool2d(x, 1, 1), pointwise(narrow));
    gate = convolve(scope, names->excite, th_silu(gate), pointwise(th_dim(x, 1)));
    return th_multiply(x, th_sigmoid(gate));
}

static th_value inverted_residual(th_scope block, const naming *all, th_value x, const stage *kind,
                                  int64_t stride, double skipping)
{
    int64_t narrow = th_dim(x, 1);
    int64_t wide = narrow * kind->expansion;
    const block_names *names = wide == narrow ? &all->plain : &all->expanding;
    th_value y = wide == narrow ? x : th_silu(conv_bn(block, names->expand, x, pointwise(wide)));
    const th_conv depthwise = {
        .channels = wide, .kernel = kind->kernel, .stride = stride, .groups = wide};
    y = th_silu(conv_bn(block, names->depthwise, y, depthwise));
    y = squeeze_excite(block, names, y, narrow / 4);
    y = conv_bn(block, names->project, y, pointwise(kind->channels));
    return stride == 1 && narrow == kind->channels ? th_add(th_stochastic_depth(y, skipping), x)
                                                   : y;
}

static th_value describe(th_scope root, th_value x, const th_model_context *context)
{
    double skipping = th_option_real(context->options, "stochastic_depth_prob");
    const naming *names = &namings[th_option_integer(context->options, "library")];
    x = th_silu(conv_bn(root, names->stem, x, (th_conv){.channels = 32, .kernel = 3, .stride = 2}));
    int depth = 0;
    for (int i = 0; i < (int)TH_COUNT(stages); i++)
        for (int block = 0; block < stages[i].blocks; block++)
            x = inverted_residual(
                th_child(root, "%s.%d.%d", names->stages, names->first_stage + i, block), names, x,
                &stages[i], block == 0 ? stages[i].stride : 1, skipping * depth++ / BLOCKS);
    x = th_global_avg_pool(th_silu(conv_bn(root, names->last, x, pointwise(1280))));
    x = th_dropout(x, th_option_real(context->options, "dropout"));
    const th_dense last = {.features = context->classes,
                           .weight = th_init_uniform(1 / sqrt((double)context->classes)),
                           .bias = th_init_constant(0)};
    return th_linear_with(root, names->head, x, last);
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "efficientnet_b0", .options = options,
                    .table = &model, .summary = "torchvision's EfficientNet-B0"))
