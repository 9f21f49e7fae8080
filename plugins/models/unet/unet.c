/* U-Net (Ronneberger et al., 2015) with padding and batch norm, under the tensor names of
 * milesial/Pytorch-UNet. It gives the scores of each pixel: [N, classes, H, W]. */
#include <stdbool.h>
#include <trainhost/plugin.h>

#define MAX_DEPTH 8

static const th_option *const options[] = {
    TH_OPTION("width", TH_OPTION_INTEGER, "the channels at full size; each halving doubles them",
              .fallback = "64", .range = "[1, 4096]"),
    TH_OPTION("depth", TH_OPTION_INTEGER, "how often the image is halved", .fallback = "4",
              .range = "[1, 8]"),
    TH_OPTION("bilinear", TH_OPTION_BOOL,
              "upsample by interpolation, not by transposed convolution", .fallback = "false"),
    NULL,
};

static th_value conv_bn_relu(th_scope block, const char *conv, const char *norm, th_value x,
                             int64_t channels)
{
    x = th_conv2d(block, conv, x,
                  (th_conv){.channels = channels, .kernel = 3, .padding = 1, .no_bias = 1});
    return th_relu(th_batch_norm(block, norm, x));
}

static th_value double_conv(th_scope parent, const char *name, th_value x, int64_t middle,
                            int64_t channels)
{
    th_scope block = th_child(parent, "%s.double_conv", name);
    return conv_bn_relu(block, "3", "4", conv_bn_relu(block, "0", "1", x, middle), channels);
}

static th_value interpolate_twice(th_value x)
{
    const th_attribute attributes[] = {{TH_ATTRIBUTE_OUTPUT_H, 2 * (double)th_dim(x, 2)},
                                       {TH_ATTRIBUTE_OUTPUT_W, 2 * (double)th_dim(x, 3)},
                                       {TH_ATTRIBUTE_ALIGN_CORNERS, 1}};
    return x.graph->apply(x.graph, TH_OP_UPSAMPLE_BILINEAR2D, &x, 1, attributes,
                          TH_COUNT(attributes));
}

/* Doubles the size of x, and joins it to the encoder's values at that size. Where halving dropped
 * an odd row or column, zeros take its place. */
static th_value up(th_scope block, th_value x, th_value skip, bool bilinear, int64_t channels)
{
    x = bilinear
            ? interpolate_twice(x)
            : th_conv_transpose2d(block, "up", x,
                                  (th_conv){.channels = th_dim(skip, 1), .kernel = 2, .stride = 2});
    for (uint32_t axis = 2; axis < 4; axis++)
        if (th_dim(x, axis) < th_dim(skip, axis))
            x = th_pad(x, axis, 0, 1, 0);
    return double_conv(block, "conv", th_concat(skip, x), th_dim(skip, 1), channels);
}

static th_value describe(th_scope root, th_value x, const th_model_context *context)
{
    const int64_t width = th_option_integer(context->options, "width");
    const int depth = (int)th_option_integer(context->options, "depth");
    const bool bilinear = th_option_integer(context->options, "bilinear");
    if (th_shape_of(x).rank == 4 && (th_dim(x, 2) >> depth == 0 || th_dim(x, 3) >> depth == 0))
        x.graph->refuse(x.graph, "the images are too small to be halved `depth` times; lower it");

    /* Interpolation keeps the channels, so the layer before it halves them. */
    th_value skips[MAX_DEPTH];
    x = double_conv(root, "inc", x, width, width);
    for (int level = 1; level <= depth; level++) {
        skips[level - 1] = x;
        int64_t channels = width << (level - (bilinear && level == depth));
        x = double_conv(th_child(root, "down%d", level), "maxpool_conv.1",
                        th_max_pool2d(x, 2, 2, 0), channels, channels);
    }
    for (int level = depth - 1; level >= 0; level--)
        x = up(th_child(root, "up%d", depth - level), x, skips[level], bilinear,
               width << (level - (bilinear && level > 0)));
    return th_conv2d(root, "outc.conv", x, (th_conv){.channels = context->classes, .kernel = 1});
}

static const th_model model = {.size = sizeof model, .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "unet", .options = options, .table = &model,
                    .summary = "U-Net, which scores each pixel"))
