/* The forms whose packed weights are the weights themselves: taps, pixels and patches. */
#include "vector.h"

INLINE void move(float *to, const float *from, int64_t channels, bool adds)
{
    for (int64_t c = 0; c < channels; c += LANES)
        store(to + c, adds ? load(to + c) + load(from + c) : load(from + c));
}

/* Copies one sample's pixels into the rows of slice `at`, or adds the rows to them. */
INLINE void exchange_slice(const lowering *l, const matrices *m, float *sample, int64_t unit,
                           int64_t at, bool of_input, bool scatters)
{
    const window *w = &l->window;
    const slice *part = &l->slices[at];
    const int64_t channels = of_input ? l->input_channels : l->output_channels;
    float *row = matrices_row(l, m, at, unit);
    for (int64_t i = part->output_rows.begin; i < part->output_rows.end; i++)
        for (int64_t j = part->output_columns.begin; j < part->output_columns.end; j++) {
            int64_t pixel = of_input ? axis_source(&w->rows, i, part->tap_row) * w->columns.input +
                                           axis_source(&w->columns, j, part->tap_column)
                                     : i * w->columns.output + j;
            if (scatters)
                move(sample + pixel * channels, row, channels, true);
            else
                move(row, sample + pixel * channels, channels, false);
            row += m->row_stride;
        }
}

INLINE void exchange(const lowering *l, const matrices *m, float *tensor, span units, bool of_input,
                     bool scatters)
{
    int64_t floats = of_input
                         ? l->input_floats
                         : l->window.rows.output * l->window.columns.output * l->output_channels;
    for (int64_t unit = units.begin; unit < units.end; unit++) {
        if (scatters)
            memset(tensor + unit * floats, 0, floats * sizeof *tensor);
        for (int64_t at = 0; at < l->slice_count; at++)
            exchange_slice(l, m, tensor + unit * floats, unit, at, of_input, scatters);
    }
}

static void gather_input(const lowering *l, const matrices *to, const float *x, span units)
{
    exchange(l, to, (float *)x, units, true, false);
}

static void gather_output(const lowering *l, const matrices *to, const float *dy, span units)
{
    exchange(l, to, (float *)dy, units, false, false);
}

static void scatter_output(const lowering *l, const matrices *from, float *y, span units)
{
    exchange(l, from, y, units, false, true);
}

static void scatter_input(const lowering *l, const matrices *from, float *dx, span units)
{
    exchange(l, from, dx, units, true, true);
}

/* x is [N, C, H, W] with its padding written out. `piece` floats are copied at a time, so both a
 * sample and a row of the matrix need that many to spare at their end. */
INLINE void copy_patches(const lowering *l, const matrices *to, const float *x, span units,
                         int piece)
{
    const window_axis rows = l->window.rows, columns = l->window.columns;
    const int64_t row_stride = to->row_stride;
    for (int64_t unit = units.begin; unit < units.end; unit++) {
        const float *corner =
            x + unit / l->units * l->input_floats + unit % l->units * rows.stride * columns.input;
        float *patches = matrices_row(l, to, 0, unit);
        for (int64_t c = 0; c < l->window.input_channels; c++)
            for (int64_t i = 0; i < rows.kernel; i++, patches += columns.kernel) {
                const float *line = corner + (c * rows.input + i) * columns.input;
                for (int64_t j = 0; j < columns.kernel; j += piece)
                    for (int64_t at = 0; at < columns.output; at++)
                        memcpy(patches + at * row_stride + j, line + at * columns.stride + j,
                               piece * sizeof *line);
            }
    }
}

/* The shorter a piece, the less often it straddles two cache lines. */
static void gather_patches(const lowering *l, const matrices *to, const float *x, span units)
{
    if (l->window.columns.kernel <= PATCH_PIECE / 2)
        copy_patches(l, to, x, units, PATCH_PIECE / 2);
    else
        copy_patches(l, to, x, units, PATCH_PIECE);
}

/* Copies the input under each tap of each unit into its row, or adds the rows to it. */
INLINE void exchange_pixels(const lowering *l, const matrices *m, float *tensor, span units,
                            bool scatters)
{
    const window_axis rows = l->window.rows, columns = l->window.columns;
    const int64_t channels = l->input_channels, row_stride = m->row_stride;
    for (int64_t unit = units.begin, count; unit < units.end; unit += count) {
        int64_t i = unit % l->units / columns.output, first = unit % columns.output;
        float *sample = tensor + unit / l->units * l->input_floats;
        count = smaller(columns.output - first, units.end - unit);
        if (scatters && unit % l->units == 0)
            memset(sample, 0, l->input_floats * sizeof *sample);
        for (int64_t at = 0; at < l->slice_count; at++) {
            const slice part = l->slices[at];
            float *row = matrices_row(l, m, at, unit);
            for (int64_t j = first; j < first + count; j++, row += row_stride) {
                int64_t pixel = axis_source(&rows, i, part.tap_row) * columns.input +
                                axis_source(&columns, j, part.tap_column);
                bool is_inside = span_has(part.output_rows, i) && span_has(part.output_columns, j);
                if (is_inside && scatters)
                    move(sample + pixel * channels, row, channels, true);
                else if (is_inside)
                    move(row, sample + pixel * channels, channels, false);
                else if (!scatters)
                    memset(row, 0, channels * sizeof *row);
            }
        }
    }
}

static void gather_pixels(const lowering *l, const matrices *to, const float *x, span units)
{
    exchange_pixels(l, to, (float *)x, units, false);
}

static void scatter_pixels(const lowering *l, const matrices *from, float *dx, span units)
{
    exchange_pixels(l, from, dx, units, true);
}

const form_kernels VARIANT(taps) = {.gather_input = gather_input,
                                    .gather_output = gather_output,
                                    .scatter_output = scatter_output,
                                    .scatter_input = scatter_input};
const form_kernels VARIANT(pixels) = {.gather_input = gather_pixels,
                                      .scatter_input = scatter_pixels};
const form_kernels VARIANT(patches) = {.gather_input = gather_patches};
