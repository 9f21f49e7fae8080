/* Densely connected networks, as torchvision defines them. */
#include "../../lib/model/convolution.h"

static const th_option *const options[] = {
    TH_OPTION("drop_rate", TH_OPTION_REAL, "the share dropped of each layer's new channels",
              .fallback = "0", .range = "[0, 1)"),
    NULL,
};

static th_value conv(th_scope scope, const char *name, th_value x, int64_t channels, int64_t kernel,
                     int64_t stride)
{
    return th_conv2d(scope, name, x, conv_for_norm(channels, kernel, stride, th_dim(x, 1)));
}

/* Appends `growth` channels to x. */
static th_value dense_layer(th_scope layer, th_value x, int64_t growth, double drop_rate)
{
    th_value y = conv(layer, "conv1", th_relu(th_batch_norm(layer, "norm1", x)), 4 * growth, 1, 1);
    y = conv(layer, "conv2", th_relu(th_batch_norm(layer, "norm2", y)), growth, 3, 1);
    return th_concat(x, th_dropout(y, drop_rate));
}

/* Halves the channels, the height and the width. */
static th_value transition(th_scope scope, th_value x)
{
    x = th_relu(th_batch_norm(scope, "norm", x));
    return th_avg_pool2d(conv(scope, "conv", x, th_dim(x, 1) / 2, 1, 1), 2, 2, 0);
}

static th_value densenet(th_scope root, th_value x, const th_model_context *context, int64_t growth,
                         const int *layers)
{
    double drop_rate = th_option_real(context->options, "drop_rate");
    th_scope features = th_child(root, "features");
    x = th_batch_norm(features, "norm0", conv(features, "conv0", x, 2 * growth, 7, 2));
    x = th_max_pool2d(th_relu(x), 3, 2, 1);
    for (int block = 1; block <= 4; block++) {
        for (int layer = 1; layer <= layers[block - 1]; layer++)
            x = dense_layer(th_child(features, "denseblock%d.denselayer%d", block, layer), x,
                            growth, drop_rate);
        if (block < 4)
            x = transition(th_child(features, "transition%d", block), x);
    }
    x = th_global_avg_pool(th_relu(th_batch_norm(features, "norm5", x)));
    const th_dense last = {.features = context->classes, .bias = th_init_constant(0)};
    return th_linear_with(root, "classifier", x, last);
}

#define DENSENET(name, growth, ...)                                                                \
    static th_value describe_##name(th_scope root, th_value x, const th_model_context *context)    \
    {                                                                                              \
        return densenet(root, x, context, growth, (const int[]){__VA_ARGS__});                     \
    }                                                                                              \
    static const th_model name = {.size = sizeof(th_model), .describe = describe_##name}

DENSENET(densenet121, 32, 6, 12, 24, 16);
DENSENET(densenet161, 48, 6, 12, 36, 24);
DENSENET(densenet169, 32, 6, 12, 32, 32);
DENSENET(densenet201, 32, 6, 12, 48, 32);

#define PLUGIN(depth)                                                                              \
    TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "densenet" #depth, .options = options,                \
              .table = &densenet##depth, .summary = "torchvision's DenseNet-" #depth)

TH_EXPORT(PLUGIN(121), PLUGIN(161), PLUGIN(169), PLUGIN(201))
