#include "preview.h"

#include "png.h"
#include "storage/replace.h"

#include <math.h>

#define TITLE "trainhost preview"

enum {
    MAX_IMAGES = 256,
    MAX_CHANNELS = 3,
    SMALLEST_SIDE = 64, /* an image is enlarged until its longer side has this */
    GAP = 2,
    GAP_SHADE = 128, /* apart from both black padding and a white background */
};

/* The values that become black and white. */
typedef struct levels {
    float low, high;
} levels;

typedef struct sheet {
    int64_t channels, height, width; /* of an image */
    int64_t count, columns, zoom;
    int64_t total_height, total_width;
    levels shown[MAX_CHANNELS];
} sheet;

static void sheet_arrange(sheet *page, int64_t count)
{
    page->count = count;
    for (page->columns = 1; page->columns * page->columns < count;)
        page->columns++;
    page->total_height = divide_up(count, page->columns) * (page->height * page->zoom + GAP) - GAP;
    page->total_width = page->columns * (page->width * page->zoom + GAP) - GAP;
}

static sheet sheet_plan(const th_shape *sample, int64_t count)
{
    sheet page = {.channels = sample->dims[0], .height = sample->dims[1], .width = sample->dims[2]};
    page.zoom = divide_up(SMALLEST_SIDE, MAX(page.height, page.width));
    sheet_arrange(&page, MIN(count, MAX_IMAGES));
    while (page.count > 1 && page.total_height * page.total_width > TH_MAX_PIXELS)
        sheet_arrange(&page, page.count - 1);
    return page;
}

/* Stretching each channel undoes `normalize`, where the batch has some black and some white. */
static void choose_levels(sheet *page, const float *inputs)
{
    int64_t pixels = page->height * page->width;
    bool plain = true;
    for (int64_t channel = 0; channel < page->channels; channel++) {
        levels found = {INFINITY, -INFINITY};
        for (int64_t image = 0; image < page->count; image++) {
            const float *plane = inputs + (image * page->channels + channel) * pixels;
            for (int64_t at = 0; at < pixels; at++)
                if (isfinite(plane[at]))
                    found = (levels){MIN(found.low, plane[at]), MAX(found.high, plane[at])};
        }
        page->shown[channel] = found;
        plain &= found.low >= 0 && found.high <= 1;
    }
    for (int64_t channel = 0; plain && channel < page->channels; channel++)
        page->shown[channel] = (levels){0, 1};
}

/* What is not a number is black. */
static uint8_t shade(levels shown, float number)
{
    float share = (number - shown.low) / (shown.high - shown.low);
    return share > 0 ? (uint8_t)lrintf(MIN(share, 1) * UINT8_MAX) : 0;
}

/* image: [C, H, W]. `corner` is its first pixel on the sheet. */
static void draw_image(const sheet *page, const float *image, uint8_t *corner)
{
    for (int64_t y = 0; y < page->height * page->zoom; y++) {
        uint8_t *out = corner + y * page->total_width * page->channels;
        const float *row = image + y / page->zoom * page->width;
        for (int64_t x = 0; x < page->width * page->zoom; x++)
            for (int64_t channel = 0; channel < page->channels; channel++)
                *out++ = shade(page->shown[channel],
                               row[channel * page->height * page->width + x / page->zoom]);
    }
}

static th_status sheet_encode(const sheet *page, const float *inputs, buffer *file, th_error *error)
{
    uint64_t bytes = page->total_height * page->total_width * page->channels;
    void *pixels;
    TH_TRY(memory_large(bytes, "the preview", &pixels, error));
    memset(pixels, GAP_SHADE, bytes);
    for (int64_t image = 0; image < page->count; image++) {
        int64_t top = image / page->columns * (page->height * page->zoom + GAP);
        int64_t left = image % page->columns * (page->width * page->zoom + GAP);
        draw_image(page, inputs + image * page->channels * page->height * page->width,
                   (uint8_t *)pixels + (top * page->total_width + left) * page->channels);
    }
    png_encode(file, pixels, page->total_height, page->total_width, page->channels, TITLE);
    free(pixels);
    return TH_OK;
}

th_status preview_write(storage *stores, const th_shape *sample, const void *inputs, int64_t count,
                        const char *url, th_error *error)
{
    if (sample->type != TH_FLOAT32 || sample->rank != 3 ||
        (sample->dims[0] != 1 && sample->dims[0] != MAX_CHANNELS))
        return th_fail(error, TH_INVALID,
                       "--preview shows images, but the samples are %s; use --dump",
                       shape_text(sample).text);
    TH_TRY(replace_check(stores, url, TITLE, "earlier preview", error));
    sheet page = sheet_plan(sample, count);
    choose_levels(&page, inputs);
    buffer file = {0};
    TH_TRY(sheet_encode(&page, inputs, &file, error));
    th_status status =
        storage_put(stores, url, file.data, file.bytes, TH_WRITE_ALWAYS, NULL, error);
    free(file.data);
    return status;
}
