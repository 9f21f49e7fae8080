/* cuDNN knows attention by the pattern of its operations, so these graphs must keep their form. */
#include "attender.h"

#include <math.h>

#define MOST_WIDTH 128
#define OLDEST_VERSION 91002
#define ANY_LENGTH_VERSION 91501 /* before it, the backward pass needs whole tiles of keys */
#define TILE_KEYS 128

enum axis {
    SAMPLES,
    HEADS,
    ROWS,
    COLUMNS
};

typedef struct attention {
    int64_t batch, heads, key_heads, queries, keys, key_width, value_width;
    float scale;
    int32_t is_causal;
} attention;

static dnn_tensor dense(cudnnDataType_t type, int64_t batch, int64_t heads, int64_t rows,
                        int64_t columns)
{
    return (dnn_tensor){.type = type,
                        .dims = {batch, heads, rows, columns},
                        .strides = {heads * rows * columns, rows * columns, columns, 1}};
}

/* [N, H, T, D], over memory that is [N, T, H, D]. */
static dnn_tensor by_tokens(int64_t batch, int64_t heads, int64_t tokens, int64_t width)
{
    return (dnn_tensor){.type = CUDNN_DATA_BFLOAT16,
                        .dims = {batch, heads, tokens, width},
                        .strides = {tokens * heads * width, width, heads * width, 1}};
}

static dnn_tensor transposed(dnn_tensor x)
{
    return (dnn_tensor){.type = x.type,
                        .dims = {x.dims[0], x.dims[1], x.dims[3], x.dims[2]},
                        .strides = {x.strides[0], x.strides[1], x.strides[3], x.strides[2]}};
}

static dnn_tensor query_form(const attention *of)
{
    return by_tokens(of->batch, of->heads, of->queries, of->key_width);
}

static dnn_tensor key_form(const attention *of)
{
    return by_tokens(of->batch, of->key_heads, of->keys, of->key_width);
}

static dnn_tensor value_form(const attention *of)
{
    return by_tokens(of->batch, of->key_heads, of->keys, of->value_width);
}

static dnn_tensor y_form(const attention *of)
{
    return by_tokens(of->batch, of->heads, of->queries, of->value_width);
}

static dnn_tensor rows_form(const attention *of)
{
    return dense(CUDNN_DATA_FLOAT, of->batch, of->heads, of->queries, 1);
}

static dnn_tensor temporary_like(dnn_graph *graph, dnn_tensor x, cudnnDataType_t type)
{
    return dnn_temporary(graph, dense(type, x.dims[0], x.dims[1], x.dims[2], x.dims[3]));
}

/* ---- Operations. Each returns its result. */

/* The operands after the first may be absent. */
typedef struct pointwise_operation {
    cudnnPointwiseMode_t mode;
    dnn_tensor x, b, condition, y;
    int64_t axis; /* of an index */
} pointwise_operation;

static dnn_tensor add_pointwise(dnn_graph *graph, pointwise_operation op)
{
    const cudnnDataType_t arithmetic =
        op.y.type == CUDNN_DATA_BOOLEAN ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT;
    const attribute mode[] = {
        {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &op.mode},
        {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic},
        {CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, 1, &op.axis}};
    descriptor how = dnn_describe(graph, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, mode,
                                  TH_COUNT(mode) - (op.mode != CUDNN_POINTWISE_GEN_INDEX));
    const attribute all[] = {LINK(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                             LINK(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, op.y.described),
                             LINK(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, op.x.described),
                             LINK(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, op.b.described),
                             LINK(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, op.condition.described)};
    dnn_add_operation(graph, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, all,
                      TH_COUNT(all) - !op.b.described - !op.condition.described);
    return op.y;
}

static dnn_tensor combine_into(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_tensor x,
                               dnn_tensor b, dnn_tensor y)
{
    return add_pointwise(graph, (pointwise_operation){.mode = mode, .x = x, .b = b, .y = y});
}

static dnn_tensor combine(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_tensor x, dnn_tensor b)
{
    return combine_into(graph, mode, x, b, temporary_like(graph, x, CUDNN_DATA_FLOAT));
}

static dnn_tensor apply(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_tensor x)
{
    return combine(graph, mode, x, (dnn_tensor){0});
}

/* Along the axes on which y is shorter. */
static dnn_tensor reduce_into(dnn_graph *graph, cudnnReduceTensorOp_t mode, dnn_tensor x,
                              dnn_tensor y)
{
    const cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT;
    const attribute way[] = {
        {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &mode},
        {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic}};
    descriptor how = dnn_describe(graph, CUDNN_BACKEND_REDUCTION_DESCRIPTOR, way, TH_COUNT(way));
    const attribute all[] = {LINK(CUDNN_ATTR_OPERATION_REDUCTION_DESC, how),
                             LINK(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.described),
                             LINK(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y.described)};
    dnn_add_operation(graph, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, all, TH_COUNT(all));
    return y;
}

static dnn_tensor reduce_rows(dnn_graph *graph, cudnnReduceTensorOp_t mode, dnn_tensor x)
{
    const dnn_tensor form =
        dense(CUDNN_DATA_FLOAT, x.dims[SAMPLES], x.dims[HEADS], x.dims[ROWS], 1);
    return reduce_into(graph, mode, x, dnn_temporary(graph, form));
}

/* Several heads of a may share one of b. */
static dnn_tensor multiply_into(dnn_graph *graph, dnn_tensor a, dnn_tensor b, dnn_tensor c)
{
    const cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT;
    const attribute way = {CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic};
    descriptor how = dnn_describe(graph, CUDNN_BACKEND_MATMUL_DESCRIPTOR, &way, 1);
    const attribute all[] = {LINK(CUDNN_ATTR_OPERATION_MATMUL_DESC, how),
                             LINK(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.described),
                             LINK(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.described),
                             LINK(CUDNN_ATTR_OPERATION_MATMUL_CDESC, c.described)};
    dnn_add_operation(graph, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, all, TH_COUNT(all));
    return c;
}

static dnn_tensor multiply(dnn_graph *graph, dnn_tensor a, dnn_tensor b, cudnnDataType_t type)
{
    const dnn_tensor form =
        dense(type, a.dims[SAMPLES], a.dims[HEADS], a.dims[ROWS], b.dims[COLUMNS]);
    return multiply_into(graph, a, b, dnn_temporary(graph, form));
}

/* The result is a factor of a product, and so in bf16. */
static dnn_tensor transpose(dnn_graph *graph, dnn_tensor x)
{
    dnn_tensor y = transposed(x);
    y.type = CUDNN_DATA_BFLOAT16;
    y = dnn_temporary(graph, y);
    const attribute all[] = {LINK(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.described),
                             LINK(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y.described)};
    dnn_add_operation(graph, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, all, TH_COUNT(all));
    return y;
}

static dnn_tensor index_along(dnn_graph *graph, dnn_tensor x, enum axis axis)
{
    const dnn_tensor y = temporary_like(graph, x, CUDNN_DATA_INT32);
    return add_pointwise(
        graph, (pointwise_operation){CUDNN_POINTWISE_GEN_INDEX, .x = x, .y = y, .axis = axis});
}

/* ---- The two passes. */

static dnn_tensor hide_later_keys(dnn_graph *graph, const attention *of, dnn_tensor scores)
{
    if (!of->is_causal)
        return scores;
    const dnn_tensor query = index_along(graph, scores, ROWS);
    const dnn_tensor key = index_along(graph, scores, COLUMNS);
    pointwise_operation choice = {.mode = CUDNN_POINTWISE_BINARY_SELECT, .x = scores};
    choice.condition = combine_into(graph, CUDNN_POINTWISE_CMP_GE, query, key,
                                    temporary_like(graph, scores, CUDNN_DATA_BOOLEAN));
    choice.b = dnn_constant(graph, -INFINITY);
    choice.y = temporary_like(graph, scores, CUDNN_DATA_FLOAT);
    return add_pointwise(graph, choice);
}

static void describe_forward(dnn_graph *graph, const void *sizes)
{
    const attention *of = sizes;
    const dnn_tensor query = dnn_operand(graph, ATTENTION_QUERY, query_form(of));
    const dnn_tensor keys = dnn_operand(graph, ATTENTION_KEY, transposed(key_form(of)));
    const dnn_tensor value = dnn_operand(graph, ATTENTION_VALUE, value_form(of));
    const dnn_tensor y = dnn_operand(graph, ATTENTION_Y, y_form(of));
    const dnn_tensor logs = dnn_operand(graph, ATTENTION_LOGS, rows_form(of));
    const dnn_tensor scale = dnn_constant(graph, of->scale);

    dnn_tensor scores = multiply(graph, query, keys, CUDNN_DATA_FLOAT);
    scores = hide_later_keys(graph, of, combine(graph, CUDNN_POINTWISE_MUL, scores, scale));
    const dnn_tensor top = reduce_rows(graph, CUDNN_REDUCE_TENSOR_MAX, scores);
    const dnn_tensor powers =
        apply(graph, CUDNN_POINTWISE_EXP, combine(graph, CUDNN_POINTWISE_SUB, scores, top));
    const dnn_tensor sum = reduce_rows(graph, CUDNN_REDUCE_TENSOR_ADD, powers);
    combine_into(graph, CUDNN_POINTWISE_ADD, top, apply(graph, CUDNN_POINTWISE_LOG, sum), logs);
    const dnn_tensor shares = combine_into(graph, CUDNN_POINTWISE_DIV, powers, sum,
                                           temporary_like(graph, powers, CUDNN_DATA_BFLOAT16));
    multiply_into(graph, shares, value, y);
}

/* The gradient of the keys or the values, summed over the heads that share each. */
static void gather_by_key(dnn_graph *graph, dnn_tensor pairs, dnn_tensor by_query, dnn_tensor into)
{
    const dnn_tensor turned = transpose(graph, pairs);
    if (into.dims[HEADS] == pairs.dims[HEADS])
        multiply_into(graph, turned, by_query, into);
    else
        reduce_into(graph, CUDNN_REDUCE_TENSOR_ADD,
                    multiply(graph, turned, by_query, CUDNN_DATA_BFLOAT16), into);
}

/* That dquery comes straight from its product makes the engine deterministic. By way of a tensor
 * in fp32 it would be summed with atomics. */
static void describe_backward(dnn_graph *graph, const void *sizes)
{
    const attention *of = sizes;
    const dnn_tensor query = dnn_operand(graph, ATTENTION_QUERY, query_form(of));
    const dnn_tensor keys = dnn_operand(graph, ATTENTION_KEY, transposed(key_form(of)));
    const dnn_tensor values = dnn_operand(graph, ATTENTION_VALUE, transposed(value_form(of)));
    const dnn_tensor y = dnn_operand(graph, ATTENTION_Y, y_form(of));
    const dnn_tensor logs = dnn_operand(graph, ATTENTION_LOGS, rows_form(of));
    const dnn_tensor dy = dnn_operand(graph, ATTENTION_DY, y_form(of));
    const dnn_tensor row_sums = dnn_operand(graph, ATTENTION_ROW_SUMS, rows_form(of));
    const dnn_tensor scale = dnn_constant(graph, of->scale), undropped = dnn_constant(graph, 1);

    const dnn_tensor sums =
        reduce_rows(graph, CUDNN_REDUCE_TENSOR_ADD, combine(graph, CUDNN_POINTWISE_MUL, dy, y));
    combine_into(graph, CUDNN_POINTWISE_MUL, sums, undropped, row_sums);

    dnn_tensor scores = multiply(graph, query, keys, CUDNN_DATA_FLOAT);
    scores = combine(graph, CUDNN_POINTWISE_MUL, scores, scale);
    scores = hide_later_keys(graph, of, combine(graph, CUDNN_POINTWISE_SUB, scores, logs));
    const dnn_tensor shares = apply(graph, CUDNN_POINTWISE_EXP, scores);
    gather_by_key(graph, shares, dy, dnn_operand(graph, ATTENTION_DVALUE, value_form(of)));

    dnn_tensor dscores = multiply(graph, dy, values, CUDNN_DATA_FLOAT);
    dscores = combine(graph, CUDNN_POINTWISE_SUB, dscores, row_sums);
    dscores = combine(graph, CUDNN_POINTWISE_MUL, dscores, shares);
    dscores = combine(graph, CUDNN_POINTWISE_MUL, dscores, scale);
    gather_by_key(graph, dscores, query, dnn_operand(graph, ATTENTION_DKEY, key_form(of)));
    const dnn_tensor key = transpose(graph, keys);
    multiply_into(graph, dscores, key, dnn_operand(graph, ATTENTION_DQUERY, query_form(of)));
}

/* What NVIDIA's own frontend refuses or works around, and the engines do not refuse themselves. */
static const char *obstacle(const device *gpu, const attention *of, bool is_backward)
{
    const size_t version = cudnnGetVersion();
    if (gpu->precision != TH_PRECISION_BF16)
        return "it needs bf16";
    if (version < OLDEST_VERSION)
        return "it needs cuDNN 9.10.2 or later";
    if (of->key_width % WIDE || of->value_width % WIDE || of->key_width > MOST_WIDTH ||
        of->value_width > MOST_WIDTH)
        return "a head's width must be a multiple of 8, up to 128";
    if (of->queries == 1 || of->keys == 1)
        return "it needs more than one token";
    if (is_backward && version < ANY_LENGTH_VERSION && of->keys % TILE_KEYS)
        return "before cuDNN 9.15.1 the length must be a multiple of 128";
    if (is_backward && gpu->is_deterministic && gpu->capability >= 100 && gpu->capability < 120)
        return "on this GPU it needs [backend.cuda] deterministic = false";
    return NULL;
}

th_status attender_find(device *gpu, const attention_sizes *sizes, bool is_backward,
                        const dnn_graph **found, th_error *error)
{
    const attention of = {sizes->batch,       sizes->heads, sizes->key_heads,
                          sizes->queries,     sizes->keys,  sizes->key_width,
                          sizes->value_width, sizes->scale, sizes->is_causal};
    const char *reason = obstacle(gpu, &of, is_backward);
    if (reason)
        return th_fail(error, TH_UNSUPPORTED, "%s", reason);
    const dnn_request wanted = {is_backward ? describe_backward : describe_forward, &of, sizeof of,
                                .most_workspace_bytes = INT64_MAX};
    return dnn_graph_find(gpu, &wanted, found, error);
}

METHOD(attention, dnn_call, workspace, dnn_call_launch);
