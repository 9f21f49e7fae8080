/* Softmax along rows. A few go through each phase together, so that their sums across lanes
 * overlap. */
#include "streaming.h"

enum {
    RUN = 8,
    SUMMED = 32 * LANES /* bounds the terms of a sum in fp32 */
};

static void forward(float *y, const float *x, int64_t rows, int64_t count)
{
    for (; rows > 0; rows -= RUN, x += RUN * count, y += RUN * count) {
        const int64_t some = smaller(rows, RUN);
        float tops[RUN], inverses[RUN];
        for (int64_t row = 0; row < some; row++) {
            vector highest = splat(-INFINITY);
            for (int64_t k = 0; k < count; k += LANES) {
                fetch(x, row * count + k + AHEAD);
                const vector score = load_some(x + row * count + k, count - k, -INFINITY);
                highest = choose(score > highest, score, highest);
            }
            tops[row] = highest_lane(highest);
        }
        for (int64_t row = 0; row < some; row++) {
            double sum = 0;
            for (int64_t first = 0; first < count; first += SUMMED) {
                vector total = {0};
                for (int64_t k = first; k < smaller(first + SUMMED, count); k += LANES) {
                    const int64_t at = row * count + k;
                    const vector power =
                        exponential(load_some(x + at, count - k, -INFINITY) - tops[row]);
                    fetch(y, at + AHEAD);
                    store_some(y + at, power, count - k);
                    total += power;
                }
                sum += total_of(total);
            }
            inverses[row] = 1 / (float)sum;
        }
        for (int64_t row = 0; row < some; row++)
            for (int64_t k = 0, at = row * count; k < count; k += LANES, at += LANES)
                store_some(y + at, load_some(y + at, count - k, 0) * inverses[row], count - k);
    }
}

static void backward(float *dx, const float *dy, const float *y, int64_t rows, int64_t count)
{
    for (; rows > 0; rows--, dx += count, dy += count, y += count) {
        vector total = {0};
        for (int64_t k = 0; k < count; k += LANES) {
            fetch(y, k + AHEAD);
            total += load_some(dy + k, count - k, 0) * load_some(y + k, count - k, 0);
        }
        const float mean = total_of(total);
        for (int64_t k = 0; k < count; k += LANES)
            store_some(dx + k,
                       load_some(y + k, count - k, 0) * (load_some(dy + k, count - k, 0) - mean),
                       count - k);
    }
}

const softmax_kernels VARIANT(softmax) = {forward, backward};
