#include "preview.h"

#include "caption.h"
#include "font.h"
#include "ir/shapes.h"
#include "png.h"
#include "shades.h"
#include "storage/replace.h"

#include <internal/image_layout.h>

#define TITLE "trainhost preview"

enum {
    MAX_SAMPLES = 256,
    MAX_CHANNELS = 3,
    SMALLEST_SIDE = 64, /* an image is enlarged until its longer side has this */
    GAP = 2,
    GAP_SHADE = 128,          /* apart from both black padding and a white background */
    MAX_LINES = 4,            /* of a caption */
    PIXELS_A_FONT_SIZE = 128, /* the letters grow with each so many of a tile's width */
};

/* One picture of each sample. */
typedef struct pane {
    const float *values;   /* [N, C, H, W] */
    const int64_t *labels; /* [N, H, W], whose colours are laid over those; or NULL */
    int64_t channels, zoom;
    th_extent size;
    levels shown[MAX_CHANNELS];
} pane;

/* A sample's tile holds its panes side by side, and its caption below. */
typedef struct sheet {
    const split *data;
    pane panes[MAX_INPUTS + 1];
    int pane_count;
    char *captions[MAX_SAMPLES];
    int64_t font_size, letters_a_line, lines;
    th_extent tile, total;
    int64_t count, columns, channels;
} sheet;

/* Stretching each channel undoes `normalize`, where the batch has some black and some white. */
static void choose_levels(pane *one, int64_t count)
{
    int64_t pixels = one->size.height * one->size.width;
    bool plain = true;
    for (int64_t channel = 0; channel < one->channels; channel++) {
        levels found = {INFINITY, -INFINITY};
        for (int64_t image = 0; image < count; image++) {
            const float *plane = one->values + (image * one->channels + channel) * pixels;
            found = levels_widen(found, plane, pixels);
        }
        one->shown[channel] = found;
        plain &= found.low >= 0 && found.high <= 1;
    }
    for (int64_t channel = 0; plain && channel < one->channels; channel++)
        one->shown[channel] = (levels){0, 1};
}

/* Unless the values are no image. */
static void add_pane(sheet *page, const th_shape *shape, const void *values)
{
    if (!shape_is_image(shape))
        return;
    pane *one = &page->panes[page->pane_count++];
    *one = (pane){values, .channels = shape->dims[0], .size = {shape->dims[1], shape->dims[2]}};
    one->zoom = divide_up(SMALLEST_SIDE, MAX(one->size.height, one->size.width));
    choose_levels(one, page->count);
}

/* Where the target has a value for each pixel of the first image. */
static bool add_target_pane(sheet *page, const void *targets)
{
    const th_shape *target = &page->data->target;
    const pane *first = page->panes;
    int before = page->pane_count;
    if (!tensor_covers(target, first->size))
        return false;
    int64_t planes = th_shape_count(target) / (first->size.height * first->size.width);
    if (target->type == TH_INT64 && planes == 1) {
        page->panes[page->pane_count] = *first;
        page->panes[page->pane_count++].labels = targets;
    }
    add_pane(page, &(th_shape){target->type, 3, {planes, first->size.height, first->size.width}},
             targets);
    return page->pane_count > before;
}

static void measure_panes(sheet *page)
{
    page->tile = (th_extent){0, -GAP};
    for (const pane *one = page->panes; one < page->panes + page->pane_count; one++) {
        page->tile.height = MAX(page->tile.height, one->size.height * one->zoom);
        page->tile.width += one->size.width * one->zoom + GAP;
        page->channels = MAX(page->channels, one->labels ? MAX_CHANNELS : one->channels);
    }
}

static void add_captions(sheet *page, const char *targets)
{
    page->font_size = 1 + page->tile.width / PIXELS_A_FONT_SIZE;
    page->tile.width = MAX(page->tile.width, 8 * FONT_WIDTH);
    page->letters_a_line = page->tile.width / (FONT_WIDTH * page->font_size);
    for (int64_t i = 0; i < page->count; i++) {
        page->captions[i] = caption_write(page->data, targets + i * split_target_bytes(page->data));
        int64_t lines = divide_up((int64_t)strlen(page->captions[i]), page->letters_a_line);
        page->lines = MAX(page->lines, MIN(lines, MAX_LINES));
    }
    page->tile.height += page->lines * FONT_HEIGHT * page->font_size;
}

/* A square of tiles, without those that an image has no room for. */
static void arrange_tiles(sheet *page)
{
    for (;; page->count--) {
        for (page->columns = 1; page->columns * page->columns < page->count;)
            page->columns++;
        page->total =
            (th_extent){divide_up(page->count, page->columns) * (page->tile.height + GAP) - GAP,
                        page->columns * (page->tile.width + GAP) - GAP};
        if (page->count == 1 || page->total.height * page->total.width <= TH_MAX_PIXELS)
            return;
    }
}

/* `corner` is the pane's first pixel on the sheet. */
static void draw_pane(const sheet *page, const pane *one, int64_t sample, uint8_t *corner)
{
    int64_t pixels = one->size.height * one->size.width;
    for (int64_t y = 0; y < one->size.height * one->zoom; y++) {
        uint8_t *out = corner + y * page->total.width * page->channels;
        for (int64_t x = 0; x < one->size.width * one->zoom; x++) {
            int64_t at = y / one->zoom * one->size.width + x / one->zoom;
            for (int64_t channel = 0; channel < page->channels; channel++, out++) {
                int64_t own = channel % one->channels;
                *out = shade(one->shown[own],
                             one->values[(sample * one->channels + own) * pixels + at]);
                if (one->labels)
                    *out = shade_under_mask(
                        *out, class_shade(page->data, one->labels[sample * pixels + at], channel));
            }
        }
    }
}

/* White on black. A text that is too long is cut. */
static void draw_caption(const sheet *page, const char *text, uint8_t *corner)
{
    int64_t length = (int64_t)strlen(text), size = page->font_size;
    for (int64_t y = 0; y < page->lines * FONT_HEIGHT * size; y++)
        for (int64_t x = 0; x < page->tile.width; x++) {
            int64_t column = x / size / FONT_WIDTH;
            int64_t at = y / size / FONT_HEIGHT * page->letters_a_line + column;
            bool is_set =
                column < page->letters_a_line && at < length &&
                font_pixel(text[at], (int)(y / size % FONT_HEIGHT), (int)(x / size % FONT_WIDTH));
            memset(corner + (y * page->total.width + x) * page->channels, is_set ? UINT8_MAX : 0,
                   (size_t)page->channels);
        }
}

static void draw_tile(const sheet *page, int64_t sample, uint8_t *pixels)
{
    int64_t top = sample / page->columns * (page->tile.height + GAP);
    int64_t left = sample % page->columns * (page->tile.width + GAP);
    uint8_t *corner = pixels + (top * page->total.width + left) * page->channels;
    int64_t above = page->tile.height - page->lines * FONT_HEIGHT * page->font_size;
    if (page->lines)
        draw_caption(page, page->captions[sample],
                     corner + above * page->total.width * page->channels);
    for (const pane *one = page->panes; one < page->panes + page->pane_count; one++) {
        draw_pane(page, one, sample, corner);
        corner += (one->size.width * one->zoom + GAP) * page->channels;
    }
}

static th_status write_sheet(storage *stores, const sheet *page, const char *url, th_error *error)
{
    uint64_t bytes = page->total.height * page->total.width * page->channels;
    void *pixels;
    TH_TRY(memory_large(bytes, "the preview", &pixels, error));
    memset(pixels, GAP_SHADE, bytes);
    for (int64_t sample = 0; sample < page->count; sample++)
        draw_tile(page, sample, pixels);
    buffer file = {0};
    png_encode(&file, pixels, page->total.height, page->total.width, page->channels, TITLE);
    free(pixels);
    th_status status =
        storage_put(stores, url, file.data, file.bytes, TH_WRITE_ALWAYS, NULL, error);
    free(file.data);
    return status;
}

th_status preview_write(storage *stores, const split *data, const batch *samples, const char *url,
                        th_error *error)
{
    sheet page = {.data = data, .count = MIN(samples->count, MAX_SAMPLES)};
    for (int i = 0; i < data->input_count; i++)
        add_pane(&page, &data->inputs[i], samples->inputs[i]);
    if (page.pane_count == 0)
        return th_fail(error, TH_INVALID,
                       "--preview shows images, but the samples are %s; use --dump",
                       shape_text(&data->inputs[0]).text);
    TH_TRY(replace_check(stores, url, TITLE, "earlier preview", error));
    bool has_captions = split_has_target(data) && !add_target_pane(&page, samples->targets);
    measure_panes(&page);
    if (has_captions)
        add_captions(&page, samples->targets);
    arrange_tiles(&page);
    th_status status = write_sheet(stores, &page, url, error);
    for (int i = 0; i < MAX_SAMPLES; i++)
        free(page.captions[i]);
    return status;
}
