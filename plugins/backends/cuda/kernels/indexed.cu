/* Gather and scatter-add. */
#include "common.cuh"

#define OUTSIDE 0xFFFFFFFF

DEVICE uint32_t index_at(const indexed &op, uint32_t outer, uint32_t pick, uint32_t inner)
{
    const float at =
        get(op.index, outer * op.outer_stride + pick * op.pick_stride + inner * op.inner_stride);
    return at >= 0 && at < (float)op.length ? (uint32_t)at : OUTSIDE;
}

static __global__ void gather_kernel(indexed op)
{
    take_turn();
    const uint32_t line = thread_number() / op.inner, inner = thread_number() % op.inner;
    const uint32_t outer = line / op.picks;
    if (outer >= op.outer)
        return;
    const uint32_t at = index_at(op, outer, line % op.picks, inner);
    put(op.y, thread_number(),
        at == OUTSIDE ? NAN : get(op.x, (outer * op.length + at) * op.inner + inner));
}

static th_status gather_launch(const void *arguments, const pass *now, th_error *error)
{
    const indexed &op = *static_cast<const indexed *>(arguments);
    return launch_threads(gather_kernel, op.outer * op.picks * op.inner, op, now, error);
}

METHOD(gather, indexed, y, gather_launch);

/* Each element of y has one thread, which goes through its split's picks in order. */
static __global__ void scatter_add_kernel(indexed op)
{
    take_turn();
    const uint32_t inner = thread_number() % op.inner, rest = thread_number() / op.inner;
    const uint32_t owner = rest % op.owners, matrix = rest / op.owners;
    const uint32_t outer = matrix % op.outer, split = matrix / op.outer;
    if (split >= op.splits)
        return;
    auto sum_at = [&](uint32_t at) -> float & {
        return item<float>(op.y, (matrix * op.length + at) * op.inner + inner);
    };
    for (uint32_t at = owner; at < op.length; at += op.owners)
        sum_at(at) = 0;
    for (uint32_t pick = split; pick < op.picks; pick += op.splits) {
        const uint32_t at = index_at(op, outer, pick, inner);
        if (at != OUTSIDE && (at & (op.owners - 1)) == owner)
            sum_at(at) += get(op.x, (outer * op.picks + pick) * op.inner + inner);
    }
}

static th_status scatter_add_launch(const void *arguments, const pass *now, th_error *error)
{
    const indexed &op = *static_cast<const indexed *>(arguments);
    return launch_threads(scatter_add_kernel, op.splits * op.outer * op.owners * op.inner, op, now,
                          error);
}

METHOD(scatter_add, indexed, y, scatter_add_launch);
