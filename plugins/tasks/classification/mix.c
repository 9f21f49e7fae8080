#include "mix.h"

#include <math.h>
#include <string.h>
#include <task/scores.h>
#include <trainhost/helpers/random.h>

#define STRETCH_FLOATS 1024

th_status mix_plan(const th_task_context *context, th_task_plan *plan, th_error *error)
{
    const bool cuts = th_option_real(context->options, "cutmix") > 0;
    plan->mixes = cuts || th_option_real(context->options, "mixup") > 0;
    if (!plan->mixes)
        return TH_OK;
    const th_shape *input = context->inputs, *target = context->target;
    if (context->input_count > 1 || input->type != TH_FLOAT32)
        return th_fail(error, TH_INVALID, "%s needs one input of reals, but a sample has %s",
                       cuts ? "cutmix" : "mixup",
                       context->input_count > 1 ? "several" : "integers");
    if (cuts && input->rank != 3)
        return th_fail(error, TH_INVALID, "cutmix needs images [C, H, W], but a sample is %s",
                       shape_text(input).text);
    plan->mixed_target =
        (th_shape){TH_FLOAT32, 1, {target->rank ? target->dims[0] : context->classes}};
    return TH_OK;
}

/* A resumed run must draw what the first one would have, so the order of the draws stays. */
typedef struct draws {
    uint64_t key, made;
} draws;

/* Never 0 or 1. */
static double draw_uniform(draws *from)
{
    return ((double)(th_random(from->key, from->made++) >> 12) + 0.5) * 0x1p-52;
}

static double draw_normal(draws *from)
{
    const double radius = sqrt(-2 * log(draw_uniform(from)));
    return radius * cos(2 * M_PI * draw_uniform(from));
}

/* Marsaglia and Tsang's method for alpha + 1, scaled down to alpha. It gives the logarithm, since
 * with a small alpha the number itself underflows. */
static double draw_log_gamma(draws *from, double alpha)
{
    const double d = alpha + 2.0 / 3;
    for (;;) {
        const double x = draw_normal(from), root = 1 + x / sqrt(9 * d), v = root * root * root;
        if (v > 0 && log(draw_uniform(from)) < x * x / 2 + d * (1 - v + log(v)))
            return log(d * v) + log(draw_uniform(from)) / fmax(alpha, 1e-30);
    }
}

static double draw_beta(draws *from, double alpha)
{
    const double first = draw_log_gamma(from, alpha);
    return 1 / (1 + exp(draw_log_gamma(from, alpha) - first));
}

/* Blends `length` floats of each sample with those of the one before; `own` is the share kept. */
static void blend(float *first, int64_t samples, int64_t stride, int64_t length, float own)
{
    float last[STRETCH_FLOATS];
    for (int64_t start = 0; start < length; start += STRETCH_FLOATS) {
        const int64_t count = length - start < STRETCH_FLOATS ? length - start : STRETCH_FLOATS;
        memcpy(last, first + (samples - 1) * stride + start, (size_t)count * sizeof *last);
        for (int64_t n = samples; n-- > 0;) {
            float *restrict to = first + n * stride + start;
            const float *restrict other = n ? to - stride : last;
            for (int64_t i = 0; i < count; i++)
                to[i] = own * to[i] + (1 - own) * other[i];
        }
    }
}

typedef struct span {
    int64_t first, end;
} span;

static span draw_span(draws *from, int64_t length, double share)
{
    const int64_t middle = (int64_t)(draw_uniform(from) * (double)length);
    const int64_t half = (int64_t)(share / 2 * (double)length);
    return (span){middle > half ? middle - half : 0,
                  middle + half < length ? middle + half : length};
}

/* Returns the share of an image that is still its own. */
static double paste_box(const th_mixing *batch, draws *from, double own)
{
    const th_shape *image = batch->context->inputs;
    const int64_t height = image->dims[1], width = image->dims[2];
    const span columns = draw_span(from, width, sqrt(1 - own));
    const span rows = draw_span(from, height, sqrt(1 - own));
    for (int64_t channel = 0; channel < image->dims[0]; channel++)
        for (int64_t row = rows.first; row < rows.end; row++)
            blend((float *)batch->inputs[0] + (channel * height + row) * width + columns.first,
                  batch->samples, th_shape_count(image), columns.end - columns.first, 0);
    return 1 - (double)((rows.end - rows.first) * (columns.end - columns.first)) /
                   (double)(height * width);
}

static void mix_targets(const th_mixing *batch, double own)
{
    const th_shape *target = batch->context->target;
    const int64_t classes = target->rank ? target->dims[0] : batch->context->classes;
    const int64_t *integers = batch->targets;
    float *mixed = batch->mixed_targets;
    for (int64_t n = 0, at = 0; n < batch->samples; n++)
        for (int64_t k = 0; k < classes; k++, at++)
            mixed[at] = target->type == TH_FLOAT32 ? ((const float *)batch->targets)[at]
                        : target->rank             ? (float)integers[at]
                                                   : (float)(integers[n] == k);
    blend(mixed, batch->samples, classes, classes, (float)own);
}

void mix_batch(const th_mixing *batch)
{
    const double mixup = th_option_real(batch->context->options, "mixup");
    const double cutmix = th_option_real(batch->context->options, "cutmix");
    draws from = {batch->random_key, 0};
    const bool cuts = draw_uniform(&from) < (mixup > 0 ? 0.5 : 1) && cutmix > 0;
    double own = draw_beta(&from, cuts ? cutmix : mixup);
    const int64_t floats = th_shape_count(batch->context->inputs);
    if (cuts)
        own = paste_box(batch, &from, own);
    else
        blend(batch->inputs[0], batch->samples, floats, floats, (float)own);
    mix_targets(batch, own);
}
