/* Winograd's transforms. Each takes a square tile t to L t L', for a matrix L that the compiler
 * works out from the points at which the method evaluates its polynomials. A thread has one tile of
 * one channel. */
#include "windows.cuh"

#define MOST_POINTS 6

struct coefficients {
    int rows, columns;
    float of[MOST_POINTS][MOST_POINTS];
};

/* The last point is infinity. For a side of 4, these round less than the usual 1 and 2. */
static constexpr __host__ __device__ double point(int side, int index)
{
    const double magnitude = index == 0 ? 0 : side == 2 ? 1 : index <= 2 ? 0.625 : 1.5;
    return index % 2 ? magnitude : -magnitude;
}

/* Coefficient `power` of the product of (x - p) over the finite points but number `left_out`. */
static constexpr __host__ __device__ double product_coefficient(int side, int left_out, int power)
{
    double product[MOST_POINTS] = {1};
    for (int index = 0; index <= side; index++)
        for (int i = MOST_POINTS - 1; index != left_out && i >= 0; i--)
            product[i] = (i ? product[i - 1] : 0) - point(side, index) * product[i];
    return product[power];
}

/* What coefficient `power`, of `count`, adds to a polynomial's value at a point. */
static constexpr __host__ __device__ double power_at(int side, int index, int power, int count)
{
    double result = index <= side || power == count - 1;
    for (int i = 0; index <= side && i < power; i++)
        result *= point(side, index);
    return result;
}

static constexpr __host__ __device__ double coefficient(int side, int transform, int index,
                                                        int power)
{
    if (transform == TILES_OF_INPUT)
        return product_coefficient(side, index, power);
    if (transform == TILES_OF_GRADIENT || transform == TILES_TO_OUTPUT)
        return power_at(side, index, power, side);
    double result = power_at(side, index, power, 3);
    for (int other = 0; index <= side && other <= side; other++)
        result /= other == index ? 1 : point(side, index) - point(side, other);
    return result;
}

static constexpr __host__ __device__ coefficients matrix_of(int side, int transform)
{
    const int points = side + 2;
    const int pixels = transform == TILES_OF_INPUT                                      ? points
                       : transform == TILES_OF_GRADIENT || transform == TILES_TO_OUTPUT ? side
                                                                                        : 3;
    const bool is_back = transform >= TILES_TO_OUTPUT;
    coefficients made = {is_back ? pixels : points, is_back ? points : pixels, {}};
    for (int index = 0; index < points; index++)
        for (int power = 0; power < pixels; power++)
            (is_back ? made.of[power][index] : made.of[index][power]) =
                (float)coefficient(side, transform, index, power);
    return made;
}

/* `give` gets each element of L t L', where `take` has those of t. */
template <int SIDE, int TRANSFORM, class Take, class Give>
DEVICE void transform(Take take, Give give)
{
    constexpr coefficients L = matrix_of(SIDE, TRANSFORM);
    float tile[L.columns][L.columns];
    take(tile);
    EACH_LANE (i, L.rows) {
        pack<L.columns> line = filled<L.columns>(0);
        EACH_LANE (k, L.columns)
            EACH_LANE (j, L.columns)
                if (L.of[i][k] != 0)
                    line[j] += L.of[i][k] * tile[k][j];
        EACH_LANE (j, L.rows) {
            float sum = 0;
            EACH_LANE (k, L.columns)
                if (L.of[j][k] != 0)
                    sum += L.of[j][k] * line[k];
            give(i, j, sum);
        }
    }
}

template <int SIDE, int TRANSFORM>
static __global__ void __launch_bounds__(THREADS) tiling_kernel(tiling op)
{
    take_turn();
    constexpr int points = SIDE + 2, taken = matrix_of(SIDE, TRANSFORM).columns;
    const uint32_t plane = op.plane_tiles * op.channels;
    if (thread_number() >= plane)
        return;
    const position own = position_of(thread_number(), op.tile_rows, op.tile_columns, op.channels);
    const int32_t top = own.row * SIDE + op.top, left = own.column * SIDE + op.left;
    auto is_on_image = [&](int i, int j) {
        return own.sample < op.batch && (uint32_t)(top + i) < op.height &&
               (uint32_t)(left + j) < op.width;
    };
    auto pixel = [&](int i, int j) -> float & {
        return item<float>(
            op.image,
            ((own.sample * op.height + top + i) * op.width + left + j) * op.channels + own.channel);
    };
    auto on_plane = [&](int i, int j, uint32_t split) -> float & {
        return item<float>(op.planes,
                           ((i * points + j) * op.splits + split) * plane + thread_number());
    };
    if constexpr (TRANSFORM < TILES_TO_OUTPUT) {
        const bool flips = TRANSFORM == TILES_OF_WEIGHT && op.is_flipped;
        auto take = [&](auto &tile) {
            EACH_LANE (i, taken)
                EACH_LANE (j, taken)
                    tile[i][j] =
                        is_on_image(i, j) ? pixel(flips ? 2 - i : i, flips ? 2 - j : j) : 0;
        };
        transform<SIDE, TRANSFORM>(take,
                                   [&](int i, int j, float value) { on_plane(i, j, 0) = value; });
    } else {
        auto take = [&](auto &tile) {
            EACH_LANE (i, taken)
                EACH_LANE (j, taken)
                    tile[i][j] = on_plane(i, j, 0);
            for (uint32_t split = 1; TRANSFORM == TILES_TO_WEIGHT_GRADIENT && split < op.splits;
                 split++)
                EACH_LANE (i, taken)
                    EACH_LANE (j, taken)
                        tile[i][j] += on_plane(i, j, split);
        };
        transform<SIDE, TRANSFORM>(take, [&](int i, int j, float value) {
            if (is_on_image(i, j))
                pixel(i, j) = value;
        });
    }
}

template <int SIDE> static auto kernel_for(uint32_t transform)
{
    void (*const kernels[])(tiling) = {
        tiling_kernel<SIDE, TILES_OF_INPUT>, tiling_kernel<SIDE, TILES_OF_WEIGHT>,
        tiling_kernel<SIDE, TILES_OF_GRADIENT>, tiling_kernel<SIDE, TILES_TO_OUTPUT>,
        tiling_kernel<SIDE, TILES_TO_WEIGHT_GRADIENT>};
    return kernels[transform];
}

static th_status tiling_launch(const void *arguments, const pass *now, th_error *error)
{
    const tiling &op = *static_cast<const tiling *>(arguments);
    return launch_threads(op.side == 2 ? kernel_for<2>(op.transform) : kernel_for<4>(op.transform),
                          op.plane_tiles * op.channels, op, now, error);
}

METHOD(tiling, tiling, planes, tiling_launch);
