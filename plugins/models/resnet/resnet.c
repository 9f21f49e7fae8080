/* Residual networks, as torchvision defines them, and the pre-activation ResNet-50 of timm under a
 * head of two linear layers. */
#include "../../lib/model/convolution.h"

enum {
    STEM_IMAGENET,
    STEM_CIFAR
};

#define STEM                                                                                       \
    TH_OPTION("stem", TH_OPTION_CHOICE,                                                            \
              "cifar starts with a 3x3 convolution and no pool, for small images",                 \
              .fallback = "imagenet", .choices = "imagenet|cifar")

static const th_option *const options[] = {
    STEM,
    TH_OPTION("library", TH_OPTION_CHOICE, "whose tensor names it has; timm has torchvision's",
              .fallback = "torchvision", .choices = "torchvision|transformers"),
    NULL,
};

static const th_option *const v2_options[] = {
    STEM,
    TH_OPTION("dropout", TH_OPTION_REAL, "the share dropped before the last layer",
              .fallback = "0.3", .range = "[0, 1)"),
    TH_OPTION("hidden_layer", TH_OPTION_BOOL, "in the head; without it the model is timm's",
              .fallback = "true"),
    NULL,
};

typedef struct unit_names {
    const char *conv, *norm;
} unit_names;

typedef struct naming {
    unit_names stem, units[3], shortcut;
    const char *stages[4], *head;
} naming;

#define UNIT(scope)                                                                                \
    {                                                                                              \
        scope ".convolution", scope ".normalization"                                               \
    }
#define STAGE(number) "resnet.encoder.stages." #number ".layers"

static const naming namings[] = {
    {{"conv1", "bn1"},
     {{"conv1", "bn1"}, {"conv2", "bn2"}, {"conv3", "bn3"}},
     {"downsample.0", "downsample.1"},
     {"layer1", "layer2", "layer3", "layer4"},
     "fc"},
    {UNIT("resnet.embedder.embedder"),
     {UNIT("layer.0"), UNIT("layer.1"), UNIT("layer.2")},
     UNIT("shortcut"),
     {STAGE(0), STAGE(1), STAGE(2), STAGE(3)},
     "classifier.1"},
};

static th_value conv(th_scope scope, const char *name, th_value x, int64_t channels, int64_t kernel,
                     int64_t stride)
{
    return th_conv2d(scope, name, x, conv_for_norm(channels, kernel, stride, channels));
}

static th_value bn_relu(th_scope scope, const char *name, th_value x)
{
    return th_relu(th_batch_norm(scope, name, x));
}

static th_value conv_bn(th_scope scope, unit_names names, th_value x, int64_t channels,
                        int64_t kernel, int64_t stride)
{
    return th_batch_norm(scope, names.norm, conv(scope, names.conv, x, channels, kernel, stride));
}

/* Adds a block's input x to its result y, through a convolution where their shapes differ. */
static th_value add_shortcut(th_scope block, const naming *names, th_value y, th_value x,
                             int64_t stride)
{
    if (stride != 1 || th_dim(x, 1) != th_dim(y, 1))
        x = conv_bn(block, names->shortcut, x, th_dim(y, 1), 1, stride);
    return th_relu(th_add(y, x));
}

typedef th_value block_kind(th_scope block, const naming *names, th_value x, int64_t width,
                            int64_t stride);

static th_value basic(th_scope block, const naming *names, th_value x, int64_t width,
                      int64_t stride)
{
    th_value y = th_relu(conv_bn(block, names->units[0], x, width, 3, stride));
    y = conv_bn(block, names->units[1], y, width, 3, 1);
    return add_shortcut(block, names, y, x, stride);
}

static th_value bottleneck(th_scope block, const naming *names, th_value x, int64_t width,
                           int64_t stride)
{
    th_value y = th_relu(conv_bn(block, names->units[0], x, width, 1, 1));
    y = th_relu(conv_bn(block, names->units[1], y, width, 3, stride));
    y = conv_bn(block, names->units[2], y, 4 * width, 1, 1);
    return add_shortcut(block, names, y, x, stride);
}

static th_value preactivation(th_scope block, const naming *names, th_value x, int64_t width,
                              int64_t stride)
{
    (void)names;
    th_value y = bn_relu(block, "norm1", x);
    if (th_dim(x, 1) != 4 * width)
        x = conv(block, "downsample.conv", y, 4 * width, 1, stride);
    y = bn_relu(block, "norm2", conv(block, "conv1", y, width, 1, 1));
    y = bn_relu(block, "norm3", conv(block, "conv2", y, width, 3, stride));
    return th_add(conv(block, "conv3", y, 4 * width, 1, 1), x);
}

/* `norm` names the batch norm after the convolution, where there is one. */
static th_value stem(th_scope root, const char *name, const char *norm, th_value x,
                     const th_model_context *context)
{
    int small = th_option_integer(context->options, "stem") == STEM_CIFAR;
    x = small ? conv(root, name, x, 64, 3, 1) : conv(root, name, x, 64, 7, 2);
    if (norm)
        x = bn_relu(root, norm, x);
    return small ? x : th_max_pool2d(x, 3, 2, 1);
}

/* The blocks of stage 0 to 3. */
static th_value stack(th_scope scope, const naming *names, th_value x, block_kind *kind, int stage,
                      int blocks)
{
    for (int block = 0; block < blocks; block++)
        x = kind(th_child(scope, "%d", block), names, x, 64 << stage,
                 stage > 0 && block == 0 ? 2 : 1);
    return x;
}

static th_value resnet(th_scope root, th_value x, const th_model_context *context, block_kind *kind,
                       const int *blocks)
{
    const naming *names = &namings[th_option_integer(context->options, "library")];
    x = stem(root, names->stem.conv, names->stem.norm, x, context);
    for (int stage = 0; stage < 4; stage++)
        x = stack(th_child(root, "%s", names->stages[stage]), names, x, kind, stage, blocks[stage]);
    return th_linear(root, names->head, th_global_avg_pool(x), context->classes);
}

static th_value describe_v2(th_scope root, th_value x, const th_model_context *context)
{
    static const int blocks[] = {3, 4, 6, 3};
    x = stem(root, "stem.conv", NULL, x, context);
    for (int stage = 0; stage < 4; stage++)
        x = stack(th_child(root, "stages.%d.blocks", stage), NULL, x, preactivation, stage,
                  blocks[stage]);
    const double dropout = th_option_real(context->options, "dropout");
    x = th_adaptive_avg_pool2d(bn_relu(root, "norm", x), 1, 1);
    if (!th_option_integer(context->options, "hidden_layer")) {
        const th_conv last = {.channels = context->classes, .kernel = 1};
        return th_flatten(th_conv2d(root, "head.fc", th_dropout(x, dropout), last));
    }
    x = bn_relu(root, "head.norm", th_linear(root, "head.hidden", th_flatten(x), 256));
    return th_linear(root, "head.fc", th_dropout(x, dropout), context->classes);
}

#define RESNET(name, kind, ...)                                                                    \
    static th_value describe_##name(th_scope root, th_value x, const th_model_context *context)    \
    {                                                                                              \
        return resnet(root, x, context, kind, (const int[]){__VA_ARGS__});                         \
    }                                                                                              \
    static const th_model name = {.size = sizeof(th_model), .describe = describe_##name}

RESNET(resnet18, basic, 2, 2, 2, 2);
RESNET(resnet34, basic, 3, 4, 6, 3);
RESNET(resnet50, bottleneck, 3, 4, 6, 3);
RESNET(resnet101, bottleneck, 3, 4, 23, 3);
RESNET(resnet152, bottleneck, 3, 8, 36, 3);
static const th_model resnet50v2 = {.size = sizeof(th_model), .describe = describe_v2};

#define PLUGIN(depth)                                                                              \
    TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "resnet" #depth, .options = options,                  \
              .table = &resnet##depth, .summary = "torchvision's ResNet-" #depth)

TH_EXPORT(PLUGIN(18), PLUGIN(34), PLUGIN(50), PLUGIN(101), PLUGIN(152),
          TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "resnet50v2", .options = v2_options,
                    .table = &resnet50v2,
                    .summary = "a pre-activation ResNet-50 with a hidden layer in its head"))
