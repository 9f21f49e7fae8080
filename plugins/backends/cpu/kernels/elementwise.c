/* Sums and biases, with their ReLUs. */
#include "streaming.h"

static void add(float *y, const float *a, const float *b, int64_t count, bool relu)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vector sum = load_stream(a + i) + load_stream(b + i);
        store_stream(y + i, relu ? gated(sum, sum) : sum);
    }
    for (; i < count; i++)
        y[i] = relu && a[i] + b[i] <= 0 ? 0 : a[i] + b[i];
}

static void bias_relu(float *y, const float *bias, int64_t pixels, int64_t channels, bool relu)
{
    for (int64_t pixel = 0; pixel < pixels; pixel++, y += channels)
        for (int64_t c = 0; c < channels; c += LANES) {
            vector value = bias ? load(y + c) + load(bias + c) : load(y + c);
            store(y + c, relu ? gated(value, value) : value);
        }
}

/* A few rows at a time are summed in fp32. */
static void column_sums(double *sums, const float *x, int64_t rows, int64_t columns, int64_t stride)
{
    enum {
        RUN = 8
    };
    for (; rows > 0; rows -= RUN, x += RUN * stride)
        for (int64_t c = 0; c < columns; c += LANES) {
            vector total = {0};
            for (int64_t row = 0; row < smaller(rows, RUN); row++) {
                fetch(x, (row + RUN) * stride + c);
                total += load_some(x + row * stride + c, columns - c, 0);
            }
            if (c + LANES <= columns)
                *(doubles *)(sums + c) += WIDENED(total);
            for (int64_t lane = 0; c + LANES > columns && c + lane < columns; lane++)
                sums[c + lane] += total[lane];
        }
}

const elementwise_kernels VARIANT(elementwise) = {add, bias_relu, column_sums};
