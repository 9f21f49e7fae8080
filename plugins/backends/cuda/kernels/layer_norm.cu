/* Layer norm, forward and backward. */
#include "common.cuh"

#define EACH_CHANNEL(c) for (uint32_t c = threadIdx.x; c < op.channels; c += blockDim.x)

static __global__ void __launch_bounds__(LARGEST_TEAM) layer_norm_kernel(layer_norm op)
{
    take_turn();
    if (team_row() >= op.rows)
        return;
    const uint32_t start = team_row() * op.channels;
    const float count = (float)op.channels, origin = get(op.x, start);
    float sum = 0, squares = 0;
    EACH_CHANNEL (c)
        sum += get(op.x, start + c) - origin;
    const float offset = team_sum(sum) / count;
    auto centred = [&](uint32_t c) { return get(op.x, start + c) - origin - offset; };
    EACH_CHANNEL (c)
        squares += centred(c) * centred(c);
    const float inverse = 1 / sqrtf(team_sum(squares) / count + op.epsilon);
    if (!op.dy.data) {
        EACH_CHANNEL (c)
            put(op.y, start + c, centred(c) * inverse * get(op.weight, c) + get(op.bias, c));
        return;
    }
    auto dnormal = [&](uint32_t c) { return get(op.dy, start + c) * get(op.weight, c); };
    float plain = 0, weighted = 0;
    EACH_CHANNEL (c) {
        plain += dnormal(c);
        weighted += dnormal(c) * centred(c) * inverse;
    }
    plain = team_sum(plain) / count;
    weighted = team_sum(weighted) / count;
    EACH_CHANNEL (c) {
        float normal = centred(c) * inverse;
        put(op.y, start + c, (dnormal(c) - plain - normal * weighted) * inverse);
        put(op.normal, start + c, normal);
    }
}

static th_status layer_norm_launch(const void *arguments, const pass *now, th_error *error)
{
    const layer_norm &op = *static_cast<const layer_norm *>(arguments);
    return launch_teams(layer_norm_kernel, op.rows, op.channels, op, now, error);
}

METHOD(layer_norm, layer_norm, normal, layer_norm_launch);
