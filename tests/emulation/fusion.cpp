#include "fusion.h"

#include "emulation.h"

#include <array>
#include <math.h>

using position = std::array<int64_t, 4>;

int64_t extent_of(const strided &tensor)
{
    int64_t last = 0;
    for (int axis = 0; axis < 4; axis++)
        last += (tensor.dims[axis] - 1) * tensor.strides[axis];
    return last + 1;
}

/* Along the heads it may also be a divisor. */
static bool spreads_over(const strided &small, const strided &large, int axes)
{
    for (int axis = 0; axis < axes; axis++)
        if (small.dims[axis] != 1 && small.dims[axis] != large.dims[axis] &&
            (axis != 1 || large.dims[1] % small.dims[1]))
            return false;
    return true;
}

void check_shapes(const fusion &graph)
{
    for (const fused_operation &op : graph.operations) {
        const strided &x = graph.tensors.at(op.inputs[0]), &y = graph.tensors.at(op.output);
        if (op.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
            const strided &b = graph.tensors.at(op.inputs[1]);
            REQUIRE(spreads_over(x, y, 2) && spreads_over(b, y, 2));
            REQUIRE(x.dims[2] == y.dims[2] && x.dims[3] == b.dims[2] && b.dims[3] == y.dims[3]);
        } else if (op.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
            REQUIRE(spreads_over(y, x, 4));
        } else if (op.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
            REQUIRE(extent_of(x) == extent_of(y));
        } else {
            for (int64_t id : op.inputs)
                REQUIRE(spreads_over(graph.tensors.at(id), y, 4));
        }
    }
}

namespace
{

struct array : strided {
    std::vector<float> values; /* at the tensor's strides */

    /* The element that stands for position `at` of a tensor that this one spreads over. */
    float &under(const strided &large, const position &at)
    {
        int64_t index = 0;
        for (int axis = 0; axis < 4; axis++)
            index += at[axis] * dims[axis] / large.dims[axis] * strides[axis];
        return values[index];
    }
};

} // namespace

template <class Visit> static void each_position(const strided &of, Visit visit)
{
    for (int64_t n = 0; n < of.dims[0]; n++)
        for (int64_t h = 0; h < of.dims[1]; h++)
            for (int64_t row = 0; row < of.dims[2]; row++)
                for (int64_t column = 0; column < of.dims[3]; column++)
                    visit(position{n, h, row, column});
}

static float pointwise(int64_t mode, const float *in, int64_t index)
{
    switch (mode) {
    case CUDNN_POINTWISE_ADD:
        return in[0] + in[1];
    case CUDNN_POINTWISE_SUB:
        return in[0] - in[1];
    case CUDNN_POINTWISE_MUL:
        return in[0] * in[1];
    case CUDNN_POINTWISE_DIV:
        return in[0] / in[1];
    case CUDNN_POINTWISE_EXP:
        return expf(in[0]);
    case CUDNN_POINTWISE_LOG:
        return logf(in[0]);
    case CUDNN_POINTWISE_CMP_GE:
        return in[0] >= in[1];
    case CUDNN_POINTWISE_BINARY_SELECT:
        return in[2] ? in[0] : in[1];
    default:
        REQUIRE(mode == CUDNN_POINTWISE_GEN_INDEX);
        return index;
    }
}

static void multiply(array &a, array &b, array &c)
{
    each_position(c, [&](position at) {
        const float *left = &a.under(c, {at[0], at[1], at[2], 0});
        const float *right = &b.under(c, {at[0], at[1], 0, at[3]});
        float sum = 0;
        for (int64_t k = 0; k < a.dims[3]; k++)
            sum +=
                rounded_to_bf16(left[k * a.strides[3]]) * rounded_to_bf16(right[k * b.strides[2]]);
        c.under(c, at) = sum;
    });
}

static void reduce(int64_t mode, array &x, array &y)
{
    const bool is_sum = mode == CUDNN_REDUCE_TENSOR_ADD;
    REQUIRE(is_sum || mode == CUDNN_REDUCE_TENSOR_MAX);
    y.values.assign(y.values.size(), is_sum ? 0 : -INFINITY);
    each_position(x, [&](position at) {
        float &total = y.under(x, at);
        total = is_sum ? total + x.under(x, at) : fmaxf(total, x.under(x, at));
    });
}

static void compute(const fused_operation &op, const std::vector<array *> &in, array &y)
{
    if (op.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        multiply(*in[0], *in[1], y);
    else if (op.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        reduce(op.mode, *in[0], y);
    else if (op.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
        y.values = in[0]->values; /* another view of the same memory */
    else
        each_position(y, [&](position at) {
            float operands[3] = {NAN, NAN, NAN};
            for (size_t i = 0; i < in.size(); i++)
                operands[i] = in[i]->under(y, at);
            y.under(y, at) = pointwise(op.mode, operands, at[op.axis]);
        });
}

void run_fused(const fusion &graph)
{
    std::map<int64_t, array> arrays;
    for (const auto &[id, tensor] : graph.tensors) {
        array &made =
            arrays[id] = {tensor, std::vector<float>(extent_of(tensor),
                                                     tensor.is_constant ? tensor.constant : NAN)};
        for (size_t i = 0; made.memory && i < made.values.size(); i++)
            made.values[i] = element_read(made.memory, i, made.is_bf16);
    }
    for (const fused_operation &op : graph.operations) {
        std::vector<array *> in;
        for (int64_t id : op.inputs)
            in.push_back(&arrays.at(id));
        array &y = arrays.at(op.output);
        compute(op, in, y);
        each_position(y, [&](position at) {
            float &value = y.under(y, at);
            value = y.is_bf16 ? rounded_to_bf16(value) : value;
            if (y.memory)
                element_write(y.memory, &value - y.values.data(), y.is_bf16, value);
        });
    }
}
