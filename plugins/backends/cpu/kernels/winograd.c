/* Winograd's forms of a 3x3 convolution. With d a tile of the input and g a filter,
 *
 *     tile of the output = A' [(G g G') * (B' d B)] A
 *
 * where * is element by element, and becomes a matrix product over the channels. The loops over the
 * tables unroll, which leaves only the terms that are not zero.
 */
#include "vector.h"

enum {
    MOST = 6,
    FILTER = 3
};

/* `rows` by `columns` of `entries`. */
typedef struct table {
    int rows, columns;
    float entries[MOST][MOST];
} table;

typedef struct scheme {
    table input, filter, output; /* B', G and A' */
    int skipped;                 /* rows of padding before a tile, which B' leaves out */
} scheme;

static const scheme two = {
    {4, 4, {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}},
    {4, 3, {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}},
    {2, 4, {{1, 1, 1, 0}, {0, 1, -1, -1}}},
    .skipped = 0,
};

/* The outer taps meet the even inputs as F(2, 2), and the middle one the odd inputs directly. */
static const scheme strided_two = {
    {5, 5, {{1, 0, -1, 0, 0}, {0, 0, 1, 0, 0}, {0, 0, -1, 0, 1}, {0, 1, 0, 0, 0}, {0, 0, 0, 1, 0}}},
    {5, 3, {{1, 0, 0}, {1, 0, 1}, {0, 0, 1}, {0, 1, 0}, {0, 1, 0}}},
    {2, 5, {{1, 1, 0, 1, 0}, {0, 1, 1, 0, 1}}},
    .skipped = 0,
};

/* Two inputs between padding meet a 2x2 Toeplitz matrix, which takes three multiplications. Inputs
 * are seldom negative, so their difference rounds better than their sum would. */
static const scheme tiny = {
    {3, 2, {{1, -1}, {0, 1}, {1, 0}}},
    {3, 3, {{0, 1, 0}, {0, 1, 1}, {1, 1, 0}}},
    {2, 3, {{1, 1, 0}, {-1, 0, 1}}},
    .skipped = 1,
};

/* Interpolation at 0, +-P, +-Q and infinity. These round far better than the usual 1 and 2, and
 * still make B and A exact in fp32. */
#define P 0.625
#define Q 1.5
#define PP (P * P)
#define QQ (Q * Q)
#define AT_P (1 / (2 * PP * (PP - QQ)))
#define AT_Q (1 / (2 * QQ * (QQ - PP)))

/* clang-format off */
static const scheme four = {
    {6, 6, {{PP * QQ, 0,       -PP - QQ, 0,        1, 0},
            {0,       -P * QQ, -QQ,      P,        1, 0},
            {0,       P * QQ,  -QQ,      -P,       1, 0},
            {0,       -Q * PP, -PP,      Q,        1, 0},
            {0,       Q * PP,  -PP,      -Q,       1, 0},
            {0,       PP * QQ, 0,        -PP - QQ, 0, 1}}},
    {6, 3, {{1 / (PP * QQ), 0,         0},
            {AT_P,          P * AT_P,  PP * AT_P},
            {AT_P,          -P * AT_P, PP * AT_P},
            {AT_Q,          Q * AT_Q,  QQ * AT_Q},
            {AT_Q,          -Q * AT_Q, QQ * AT_Q},
            {0,             0,         1}}},
    {4, 6, {{1, 1,      1,       1,      1,       0},
            {0, P,      -P,      Q,      -Q,      0},
            {0, PP,     PP,      QQ,     QQ,      0},
            {0, PP * P, -PP * P, QQ * Q, -QQ * Q, 1}}},
    .skipped = 0,
};
/* clang-format on */

/* A square of vectors in memory. Only `rows` and `columns` of it exist; the rest counts as 0. */
typedef struct grid {
    float *base;
    int64_t offset, row_stride, column_stride;
    span rows, columns;
} grid;

INLINE bool grid_has(const grid *g, int row, int column)
{
    return row >= g->rows.begin && row < g->rows.end && column >= g->columns.begin &&
           column < g->columns.end;
}

INLINE float *grid_at(const grid *g, int row, int column)
{
    return g->base + (g->offset + row * g->row_stride + column * g->column_stride);
}

/* Row `row` of the table, or of its transpose, times `in`. The terms of weight 1 come first, so
 * that every other one is a fused multiply-add; x + -0 needs no instruction. */
INLINE vector combine(const table *t, bool transposed, int row, const vector *in)
{
    const int terms = transposed ? t->rows : t->columns;
    vector sum = splat(-0.0F);
    UNROLLED
    for (int ones = 1; ones >= 0; ones--) {
        UNROLLED
        for (int i = 0; i < terms; i++) {
            float entry = transposed ? t->entries[i][row] : t->entries[row][i];
            if (entry != 0 && (entry == 1) == ones)
                sum += entry * in[i];
        }
    }
    return sum;
}

/* How a transform treats its grids. */
enum {
    TRANSPOSED = 1,
    CLIPS_SOURCE = 2,
    CLIPS_TARGET = 4,
    ADDS = 8
};

/* to = T from T', where T is the table or its transpose. */
INLINE void transform(const table *t, int manner, grid to, grid from)
{
    const bool transposed = manner & TRANSPOSED;
    const int ins = transposed ? t->rows : t->columns, outs = transposed ? t->columns : t->rows;
    vector half[MOST][MOST];
    UNROLLED
    for (int column = 0; column < ins; column++) {
        vector line[MOST];
        UNROLLED
        for (int row = 0; row < ins; row++)
            line[row] = !(manner & CLIPS_SOURCE) || grid_has(&from, row, column)
                            ? load(grid_at(&from, row, column))
                            : splat(0);
        UNROLLED
        for (int row = 0; row < outs; row++)
            half[row][column] = combine(t, transposed, row, line);
    }
    UNROLLED
    for (int row = 0; row < outs; row++) {
        UNROLLED
        for (int column = 0; column < outs; column++) {
            if ((manner & CLIPS_TARGET) && !grid_has(&to, row, column))
                continue;
            vector value = combine(t, transposed, column, half[row]);
            float *at = grid_at(&to, row, column);
            store(at, manner & ADDS ? load(at) + value : value);
        }
    }
}

/* Between one tile of an image and its row in each slice, for all channels. */
INLINE void exchange_tile(const table *t, int manner, bool scatters, grid image, grid slices)
{
    for (int64_t c = 0; c < image.column_stride; c += LANES) {
        transform(t, manner, scatters ? image : slices, scatters ? slices : image);
        image.offset += LANES;
        slices.offset += LANES;
    }
}

/* The tile of the input or output of `sample` that belongs to the output's pixel (row, column). */
INLINE grid image_tile(const scheme *s, const lowering *l, float *tensor, bool of_input,
                       int64_t sample, int64_t row, int64_t column)
{
    const window *w = &l->window;
    int64_t height = of_input ? w->rows.input : w->rows.output;
    int64_t width = of_input ? w->columns.input : w->columns.output;
    int64_t channels = of_input ? l->input_channels : l->output_channels;
    int64_t top = of_input ? axis_source(&w->rows, row, s->skipped) : row;
    int64_t left = of_input ? axis_source(&w->columns, column, s->skipped) : column;
    return (grid){tensor,
                  ((sample * height + top) * width + left) * channels,
                  width * channels,
                  channels,
                  {-top, height - top},
                  {-left, width - left}};
}

INLINE void exchange(const scheme *s, const lowering *l, const matrices *m, float *tensor,
                     span units, bool of_input, bool scatters)
{
    const table *t = of_input ? &s->input : &s->output;
    const int step = s->output.rows, last = (of_input ? t->columns : t->rows) - 1;
    const int manner = (of_input == scatters ? TRANSPOSED : 0) | (of_input && scatters ? ADDS : 0);
    const int64_t across = divide_up(l->window.columns.output, step);
    const int64_t apart = matrices_apart(m);
    int64_t sample = units.begin / l->units, tile = units.begin % l->units;
    int64_t row = tile / across * step, column = tile % across * step;
    for (int64_t unit = units.begin; unit < units.end; unit++) {
        if ((manner & ADDS) && row == 0 && column == 0)
            memset(tensor + sample * l->input_floats, 0, l->input_floats * sizeof *tensor);
        grid image = image_tile(s, l, tensor, of_input, sample, row, column);
        grid slices = {.base = matrices_row(l, m, 0, unit),
                       .row_stride = s->input.rows * apart,
                       .column_stride = apart};
        if (grid_has(&image, 0, 0) && grid_has(&image, last, last))
            exchange_tile(t, manner, scatters, image, slices);
        else
            exchange_tile(t, manner | (scatters ? CLIPS_TARGET : CLIPS_SOURCE), scatters, image,
                          slices);
        column = column + step < l->window.columns.output ? column + step : 0;
        if (column == 0)
            row = row + step < l->window.rows.output ? row + step : 0;
        sample += column == 0 && row == 0;
    }
}

/* A square of `side` by `side` vectors that lie `stride` apart. */
INLINE grid square(const float *vectors, int side, int64_t stride)
{
    return (grid){.base = (float *)vectors, .row_stride = side * stride, .column_stride = stride};
}

#define DEFINE_FORM(name, s)                                                                       \
    static void gather_input_##s(const lowering *l, const matrices *m, const float *x, span units) \
    {                                                                                              \
        exchange(&(s), l, m, (float *)x, units, true, false);                                      \
    }                                                                                              \
    static void gather_output_##s(const lowering *l, const matrices *m, const float *dy,           \
                                  span units)                                                      \
    {                                                                                              \
        exchange(&(s), l, m, (float *)dy, units, false, false);                                    \
    }                                                                                              \
    static void scatter_input_##s(const lowering *l, const matrices *m, float *dx, span units)     \
    {                                                                                              \
        exchange(&(s), l, m, dx, units, true, true);                                               \
    }                                                                                              \
    static void filter_to_slices_##s(float *slices, const float *filter)                           \
    {                                                                                              \
        transform(&(s).filter, 0, square(slices, (s).input.rows, LANES),                           \
                  square(filter, FILTER, LANES));                                                  \
    }                                                                                              \
    static void slices_to_filter_##s(float *filter, const float *slices, int64_t stride)           \
    {                                                                                              \
        transform(&(s).filter, TRANSPOSED, square(filter, FILTER, LANES),                          \
                  square(slices, (s).input.rows, stride));                                         \
    }                                                                                              \
    static void scatter_output_##s(const lowering *l, const matrices *m, float *y, span units)     \
    {                                                                                              \
        exchange(&(s), l, m, y, units, false, true);                                               \
    }                                                                                              \
    const form_kernels VARIANT(name) = {.gather_input = gather_input_##s,                          \
                                        .gather_output = gather_output_##s,                        \
                                        .scatter_output = scatter_output_##s,                      \
                                        .scatter_input = scatter_input_##s,                        \
                                        .filter_to_slices = filter_to_slices_##s,                  \
                                        .slices_to_filter = slices_to_filter_##s};

DEFINE_FORM(winograd_2, two)
DEFINE_FORM(winograd_4, four)
DEFINE_FORM(winograd_strided, strided_two)
DEFINE_FORM(winograd_tiny, tiny)
