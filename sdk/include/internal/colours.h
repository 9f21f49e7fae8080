/* One pixel of bytes to RGB, as Pillow converts it. `rgb` may be the pixel's own memory. */
#ifndef INTERNAL_COLOURS_H
#define INTERNAL_COLOURS_H

#include <math.h>
#include <stdint.h>

typedef void colour_converter(const uint8_t *pixel, uint8_t *rgb);

/* Cuts the fraction off, and gives 0 for a NaN. */
static inline uint8_t clip_to_byte(double value)
{
    return value >= UINT8_MAX ? UINT8_MAX : value > 0 ? (uint8_t)value : 0;
}

/* A value that was multiplied by its opacity. */
static inline uint8_t unmultiplied(uint8_t value, uint8_t alpha)
{
    return alpha ? clip_to_byte(value * (double)UINT8_MAX / alpha) : value;
}

static inline void rgb_of_cmyk(const uint8_t *pixel, uint8_t *rgb)
{
    int white = UINT8_MAX - pixel[3];
    for (int channel = 0; channel < 3; channel++)
        rgb[channel] = (uint8_t)(((UINT8_MAX - pixel[channel]) * white + 127) / UINT8_MAX);
}

/* In 64ths, rounded as Pillow's tables are. */
static inline int chroma_share(uint8_t chroma, double weight)
{
    return (int)trunc((chroma - 128) * weight * 64 + 0.5);
}

static inline void rgb_of_ycbcr(const uint8_t *pixel, uint8_t *rgb)
{
    const int luma = pixel[0],
              shares[] = {
                  chroma_share(pixel[2], 1.402),
                  chroma_share(pixel[1], -0.34414) + chroma_share(pixel[2], -0.71414),
                  chroma_share(pixel[1], 1.772),
              };
    for (int channel = 0; channel < 3; channel++)
        rgb[channel] = clip_to_byte(luma + shares[channel] / 64.0);
}

/* CIELAB under D50, with signed a and b, by the formula that Pillow interpolates in a table of. */
static inline void rgb_of_lab(const uint8_t *pixel, uint8_t *rgb)
{
    /* From XYZ, as shares of white's, to linear sRGB. */
    static const double weights[3][3] = {
        {3.02176, -1.61687, -0.40489}, {-0.94375, 1.91614, 0.02761}, {0.06937, -0.22899, 1.15962}};
    double lightness = (pixel[0] * 100.0 / UINT8_MAX + 16) / 116;
    double xyz[] = {lightness + (int8_t)pixel[1] / 500.0, lightness,
                    lightness - (int8_t)pixel[2] / 200.0};
    for (double *at = xyz; at < xyz + 3; at++)
        *at = *at > 6.0 / 29 ? *at * *at * *at : (*at - 4.0 / 29) * 108 / 841;
    for (int channel = 0; channel < 3; channel++) {
        const double *row = weights[channel];
        double light = row[0] * xyz[0] + row[1] * xyz[1] + row[2] * xyz[2];
        double level = light > 0.0031308 ? 1.055 * pow(light, 1 / 2.4) - 0.055 : 12.92 * light;
        rgb[channel] = clip_to_byte(level * UINT8_MAX + 0.5);
    }
}

#endif
