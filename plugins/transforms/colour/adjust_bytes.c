#include "adjust.h"

enum {
    BYTE_VALUES = UINT8_MAX + 1,
};

static uint8_t saturate(float value)
{
    return (uint8_t)(value <= 0 ? 0 : value >= UINT8_MAX ? UINT8_MAX : value);
}

static uint8_t blend(int base, int value, float factor)
{
    return saturate((float)base + factor * (float)(value - base));
}

static void look_up(const uint8_t table[BYTE_VALUES], int64_t count, uint8_t *values)
{
    for (int64_t at = 0; at < count; at++)
        values[at] = table[values[at]];
}

static void blend_all(int base, float factor, int64_t count, uint8_t *values)
{
    uint8_t table[BYTE_VALUES];
    for (int value = 0; value < BYTE_VALUES; value++)
        table[value] = blend(base, value, factor);
    look_up(table, count, values);
}

static void add_to_all(float offset, int64_t count, uint8_t *values)
{
    uint8_t table[BYTE_VALUES];
    for (int value = 0; value < BYTE_VALUES; value++)
        table[value] = saturate(((float)value * (1.0F / UINT8_MAX) + offset) * (UINT8_MAX + 0.5F));
    look_up(table, count, values);
}

static int mean_grey(int64_t pixels, int64_t channels, const uint8_t *values)
{
    int64_t sum = 0;
    for (int64_t at = 0; at < pixels; at++)
        sum += channels == 1 ? values[at] : grey_of_bytes(values + 3 * at);
    return (int)((2 * sum + pixels) / (2 * pixels));
}

static void blend_with_grey(float factor, uint8_t *rgb)
{
    int grey = grey_of_bytes(rgb);
    for (int channel = 0; channel < 3; channel++)
        rgb[channel] = blend(grey, rgb[channel], factor);
}

/* A full turn is 255. `spread`, the highest channel less the lowest, is above 0. */
static uint8_t hue_of(const uint8_t *rgb, int highest, float spread)
{
    float red = (float)(highest - rgb[0]) / spread, green = (float)(highest - rgb[1]) / spread;
    float blue = (float)(highest - rgb[2]) / spread;
    float sixths = rgb[0] == highest   ? blue - green
                   : rgb[1] == highest ? (float)(2.0 + red - blue)
                                       : (float)(4.0 + green - red);
    double turns = sixths / 6.0 + 1.0;
    return (uint8_t)((float)(turns < 1 ? turns : turns - 1) * 255.0);
}

/* `level` is not negative. */
static uint8_t round_level(double level)
{
    return (uint8_t)((int)(2 * level) - (int)level);
}

/* Through hue, saturation and value as bytes, which loses a little even with no shift. */
static void shift_hue(int shift, uint8_t *rgb)
{
    int highest = LARGER(rgb[0], LARGER(rgb[1], rgb[2]));
    float spread = (float)(highest - SMALLER(rgb[0], SMALLER(rgb[1], rgb[2])));
    if (spread == 0)
        return;
    float saturation = (float)((int)(spread / (float)highest * 255.0) / 255.0);
    double sixths = (uint8_t)(hue_of(rgb, highest, spread) + shift) * 6.0 / 255.0;
    float within = (float)(sixths - (int)sixths);
    const uint8_t levels[] = {
        [HIGHEST] = (uint8_t)highest,
        [LOWEST] = round_level(highest * (1.0 - saturation)),
        [FALLING] = round_level(highest * (1.0 - saturation * within)),
        [RISING] = round_level(highest * (1.0 - saturation * (1.0 - within))),
    };
    for (int channel = 0; channel < 3; channel++)
        rgb[channel] = levels[hsv_level_of((int)sixths, channel)];
}

void adjust_bytes(adjustment kind, double amount, int64_t pixels, int64_t channels, uint8_t *values)
{
    int64_t count = pixels * channels;
    if (kind == ADJUST_OFFSET)
        add_to_all((float)amount, count, values);
    else if (kind == ADJUST_BRIGHTNESS)
        blend_all(0, (float)amount, count, values);
    else if (kind == ADJUST_CONTRAST)
        blend_all(mean_grey(pixels, channels, values), (float)amount, count, values);
    else if (kind == ADJUST_SATURATION && channels == 3)
        for (int64_t at = 0; at < count; at += 3)
            blend_with_grey((float)amount, values + at);
    else if (kind == ADJUST_HUE && channels == 3)
        for (int64_t at = 0; at < count; at += 3)
            shift_hue((int)(amount * UINT8_MAX), values + at);
}

/* How often a channel has each value, and its extremes. */
typedef struct histogram {
    int64_t counts[BYTE_VALUES];
    int lowest, highest;
} histogram;

static histogram histogram_of(int64_t pixels, int64_t stride, const uint8_t *values)
{
    histogram seen = {.highest = UINT8_MAX};
    for (int64_t at = 0; at < pixels; at++)
        seen.counts[values[at * stride]]++;
    while (!seen.counts[seen.lowest])
        seen.lowest++;
    while (!seen.counts[seen.highest])
        seen.highest--;
    return seen;
}

static void make_table(remapping kind, double amount, const histogram *seen, int64_t pixels,
                       uint8_t table[BYTE_VALUES])
{
    const int64_t step = (pixels - seen->counts[seen->highest]) / UINT8_MAX;
    const double scale = (double)UINT8_MAX / LARGER(seen->highest - seen->lowest, 1);
    int64_t below = step / 2;
    for (int value = 0; value < BYTE_VALUES; below += seen->counts[value++]) {
        int64_t result = value;
        if (kind == REMAP_POSTERIZE)
            result = value & UINT8_MAX << (8 - (int)amount);
        else if (kind == REMAP_SOLARIZE && value >= amount)
            result = UINT8_MAX - value;
        else if (kind == REMAP_AUTOCONTRAST && seen->highest > seen->lowest)
            result = (int64_t)(value * scale - seen->lowest * scale);
        else if (kind == REMAP_EQUALIZE && step)
            result = below / step;
        table[value] = saturate((float)result);
    }
}

void remap_bytes(remapping kind, double amount, int64_t pixels, int64_t channels, uint8_t *values)
{
    for (uint8_t *channel = values; channel < values + channels; channel++) {
        const histogram seen = histogram_of(pixels, channels, channel);
        uint8_t table[BYTE_VALUES];
        make_table(kind, amount, &seen, pixels, table);
        for (int64_t at = 0; at < pixels * channels; at += channels)
            channel[at] = table[channel[at]];
    }
}

/* Away from the mean of a pixel's neighbours, in which it counts five times. The border stays. */
void sharpen_bytes(double factor, th_extent size, int64_t channels, const uint8_t *old,
                   uint8_t *values)
{
    const int64_t row = size.width * channels;
    for (int64_t y = 1; y < size.height - 1; y++)
        for (int64_t at = y * row + channels; at < (y + 1) * row - channels; at++) {
            int sum = 4 * old[at];
            for (int64_t near = at - row; near <= at + row; near += row)
                sum += old[near - channels] + old[near] + old[near + channels];
            values[at] = blend((sum + 6) / 13, old[at], (float)factor);
        }
}
