#include "fill.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

fill fill_read(const th_options *options)
{
    fill colour = {.count = options->count(options, "fill")};
    for (uint32_t at = 0; at < colour.count; at++)
        colour.values[at] = options->real(options, "fill", at);
    return colour;
}

th_status fill_check(const fill *colour, const char *key, const th_shape *image, th_error *error)
{
    if (colour->count > 1 && colour->count != image->dims[2])
        return th_fail(error, TH_INVALID,
                       "%s has values for %" PRIu32 " channels, but the image has %" PRId64, key,
                       colour->count, image->dims[2]);
    for (uint32_t at = 0; at < colour->count && image->type == TH_UINT8; at++) {
        double value = colour->values[at];
        if (value < 0 || value > UINT8_MAX || value != floor(value))
            return th_fail(error, TH_INVALID,
                           "%s is %g, but the image is still bytes: give a whole number from 0 "
                           "to 255, or put this after `normalize`",
                           key, value);
    }
    return TH_OK;
}

void fill_pixels(const fill *colour, const th_shape *image, int64_t count, void *pixels)
{
    const int64_t channels = image->dims[2];
    const int64_t pixel = channels * (image->type == TH_UINT8 ? 1 : (int64_t)sizeof(float));
    for (int64_t channel = 0; channel < channels && count > 0; channel++)
        if (image->type == TH_UINT8)
            ((uint8_t *)pixels)[channel] = (uint8_t)fill_of(colour, channel);
        else
            ((float *)pixels)[channel] = (float)fill_of(colour, channel);
    for (int64_t done = pixel, bytes = count * pixel; done < bytes; done *= 2)
        memcpy((char *)pixels + done, pixels, SMALLER(bytes - done, done));
}
