/* VGG, with and without batch norm, as torchvision and timm define it. */
#include <trainhost/plugin.h>

#include <stdbool.h>

static const th_option *const options[] = {
    TH_OPTION("dropout", TH_OPTION_REAL, "the share dropped after each hidden linear layer",
              .fallback = "0.5", .range = "[0, 1)"),
    TH_OPTION("library", TH_OPTION_CHOICE,
              "whose tensors it has; timm's hidden layers are convolutions",
              .fallback = "torchvision", .choices = "torchvision|timm"),
    NULL,
};

/* The name of the module at `position` in torchvision's `features`. */
static const char *feature(char name[static 32], int position)
{
    snprintf(name, 32, "features.%d", position);
    return name;
}

/* `early` convolutions in each of the first two stages, and `late` in each of the other three. */
static th_value features(th_scope root, th_value x, int early, int late, bool batch_norm)
{
    static const int64_t widths[] = {64, 128, 256, 512, 512};
    char name[32];
    int position = 0; /* ReLUs and pools take one too */
    for (int stage = 0; stage < 5; stage++, position++) {
        const th_conv conv = {.channels = widths[stage],
                              .kernel = 3,
                              .padding = 1,
                              .weight = th_init_kaiming(widths[stage] * 9),
                              .bias = th_init_constant(0)};
        for (int layer = 0; layer < (stage < 2 ? early : late); layer++, position++) {
            x = th_conv2d(root, feature(name, position++), x, conv);
            if (batch_norm)
                x = th_batch_norm(root, feature(name, position++), x);
            x = th_relu(x);
        }
        x = th_max_pool2d(x, 2, 2, 0);
    }
    return x;
}

static th_value linear(th_scope root, const char *name, th_value x, int64_t width)
{
    const th_dense dense = {
        .features = width, .weight = th_init_normal(0.01), .bias = th_init_constant(0)};
    return th_linear_with(root, name, x, dense);
}

static th_value timm_classifier(th_scope root, th_value x, double dropout, int64_t classes)
{
    const int64_t height = th_dim(x, 2), width = th_dim(x, 3);
    th_conv conv = {.channels = 4096,
                    .kernel = 7,
                    .weight = th_init_kaiming(4096 * INT64_C(49)),
                    .bias = th_init_constant(0)};
    x = th_adaptive_avg_pool2d(x, height < 7 ? 7 : height, width < 7 ? 7 : width);
    x = th_dropout(th_relu(th_conv2d(root, "pre_logits.fc1", x, conv)), dropout);
    conv.kernel = 1;
    conv.weight = th_init_kaiming(4096);
    x = th_global_avg_pool(th_relu(th_conv2d(root, "pre_logits.fc2", x, conv)));
    return linear(root, "head.fc", th_dropout(x, dropout), classes);
}

static th_value classifier(th_scope root, th_value x, const th_model_context *context)
{
    double dropout = th_option_real(context->options, "dropout");
    if (th_option_integer(context->options, "library"))
        return timm_classifier(root, x, dropout, context->classes);
    x = th_flatten(th_adaptive_avg_pool2d(x, 7, 7));
    x = th_dropout(th_relu(linear(root, "classifier.0", x, 4096)), dropout);
    x = th_dropout(th_relu(linear(root, "classifier.3", x, 4096)), dropout);
    return linear(root, "classifier.6", x, context->classes);
}

#define VGG(name, ...)                                                                             \
    static th_value describe_##name(th_scope root, th_value x, const th_model_context *context)    \
    {                                                                                              \
        return classifier(root, features(root, x, __VA_ARGS__), context);                          \
    }                                                                                              \
    static const th_model name = {.size = sizeof(th_model), .describe = describe_##name}

VGG(vgg11, 1, 2, false);
VGG(vgg13, 2, 2, false);
VGG(vgg16, 2, 3, false);
VGG(vgg19, 2, 4, false);
VGG(vgg11_bn, 1, 2, true);
VGG(vgg13_bn, 2, 2, true);
VGG(vgg16_bn, 2, 3, true);
VGG(vgg19_bn, 2, 4, true);

#define PLUGIN(model, title)                                                                       \
    TH_PLUGIN(.kind = TH_KIND_MODEL, .name = #model, .options = options, .table = &(model),        \
              .summary = "torchvision's " title)

TH_EXPORT(PLUGIN(vgg11, "VGG-11"), PLUGIN(vgg13, "VGG-13"), PLUGIN(vgg16, "VGG-16"),
          PLUGIN(vgg19, "VGG-19"), PLUGIN(vgg11_bn, "VGG-11 with batch norm"),
          PLUGIN(vgg13_bn, "VGG-13 with batch norm"), PLUGIN(vgg16_bn, "VGG-16 with batch norm"),
          PLUGIN(vgg19_bn, "VGG-19 with batch norm"))
