/* Cross-entropy: a row's loss and its gradient, while the row is in the cache. */
#include "common.cuh"

typedef unsigned long long standing;

struct highest {
    DEVICE standing of(standing a, standing b)
    {
        return a > b ? a : b;
    }
};

/* Orders by value, with NaN highest, and then puts the earlier index first. */
DEVICE standing standing_of(float value, uint32_t index)
{
    uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
    uint32_t order = isnan(value) ? 0xFFFFFFFF : bits >> 31 ? ~bits : bits | 0x80000000;
    return (standing)order << 32 | ~index;
}

#define EACH_CLASS(k)                                                                              \
    _Pragma("unroll 4") for (uint32_t k = threadIdx.x; k < op.classes; k += blockDim.x)

template <class Values> DEVICE uint32_t first_highest(const cross_entropy &op, Values value)
{
    standing best = 0;
    EACH_CLASS (k)
        best = highest::of(best, standing_of(value(k), k));
    return ~(uint32_t)team_reduce<highest>(best);
}

DEVICE void ignore_row(const cross_entropy &op, uint32_t row, uint32_t start)
{
    EACH_CLASS (k)
        put(op.gradient, start + k, 0);
    if (threadIdx.x < 2)
        put(op.by_row, threadIdx.x * op.rows + row, 0);
}

static __global__ void __launch_bounds__(LARGEST_TEAM) rows_kernel(cross_entropy op)
{
    take_turn();
    const uint32_t row = op.first_row + team_row(), start = team_row() * op.stride;
    if (row >= op.end_row)
        return;
    if (!op.is_soft && item<int64_t>(op.targets, row) == op.ignored) {
        ignore_row(op, row, start);
        return;
    }
    auto score = [&](uint32_t k) {
        return get(op.scores, start + k) + (op.bias.data ? item<float>(op.bias, k) : 0);
    };
    auto soft_weight = [&](uint32_t k) {
        return (float)item<int64_t>(op.targets, row * op.classes + k);
    };
    const uint32_t predicted = first_highest(op, score);
    const uint32_t target =
        op.is_soft ? first_highest(op, soft_weight) : (uint32_t)item<int64_t>(op.targets, row);
    const float top = score(predicted), floor = op.smoothing / (float)op.classes;
    auto share = [&](uint32_t k) {
        return (1 - op.smoothing) * (op.is_soft ? soft_weight(k) : (float)(k == target)) + floor;
    };

    float sum = 0, shares = 0, loss = 0;
    EACH_CLASS (k) {
        sum += expf(score(k) - top);
        shares += share(k);
    }
    sum = team_sum(sum);
    const float log_sum = logf(sum), spread = (op.is_soft ? team_sum(shares) : 1) / sum;
    const float scale = op.dy.data ? get(op.dy, 0) : 0;
    EACH_CLASS (k) {
        float below = score(k) - top, weight = share(k);
        if (op.is_soft || weight > 0)
            loss += weight * (log_sum - below);
        put(op.gradient, start + k, scale * (spread * expf(below) - weight));
    }
    loss = team_sum(loss);
    if (threadIdx.x == 0) {
        put(op.by_row, row, loss);
        put(op.by_row, op.rows + row, predicted == target);
    }
}

static __global__ void totals_kernel(cross_entropy op)
{
    take_turn();
    float sum = 0;
    for (uint32_t row = threadIdx.x; row < op.rows; row += THREADS)
        sum += item<float>(op.by_row, blockIdx.x * op.rows + row);
    sum = team_sum(sum);
    if (threadIdx.x == 0 && blockIdx.x == 0)
        put(op.loss, 0, sum);
    else if (threadIdx.x == 0)
        put(op.correct, 0, sum);
}

static th_status cross_entropy_launch(const void *arguments, const pass *now, th_error *error)
{
    const cross_entropy &op = *static_cast<const cross_entropy *>(arguments);
    TH_TRY(launch_teams(rows_kernel, op.end_row - op.first_row, op.classes, op, now, error));
    return op.by_row.data && op.end_row == op.rows
               ? launch(totals_kernel, 2, THREADS, op, now, error)
               : TH_OK;
}

METHOD(cross_entropy, cross_entropy, correct, cross_entropy_launch);
