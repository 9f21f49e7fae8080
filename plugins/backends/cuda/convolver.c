#include "convolver.h"

#define MOST_WORKSPACE_BYTES ((int64_t)1 << 30)

typedef struct convolution {
    window sizes;
    int64_t result; /* enum convolution_result */
    int64_t type;   /* cudnnDataType_t */
} convolution;

static const struct direction {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t operands[CONVOLUTION_OPERANDS], window, alpha, beta;
} directions[] = {
    [COMPUTES_X] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    [COMPUTES_WEIGHT] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                         {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    [COMPUTES_Y] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
};

/* cuDNN takes the number of groups from the channels of x and of the weight. */
static descriptor describe_operand(dnn_graph *graph, const convolution *of, int index)
{
    const window *w = &of->sizes;
    const int64_t all_dims[CONVOLUTION_OPERANDS][4] = {
        {w->batch, w->input_channels, w->rows.input, w->columns.input},
        {w->output_channels, w->input_channels / w->groups, w->rows.kernel, w->columns.kernel},
        {w->batch, w->output_channels, w->rows.output, w->columns.output}};
    const int64_t *dims = all_dims[index];
    const dnn_tensor form = {
        .type = (cudnnDataType_t)of->type,
        .dims = {dims[0], dims[1], dims[2], dims[3]},
        .strides = {dims[1] * dims[2] * dims[3], 1, dims[1] * dims[3], dims[1]}};
    return dnn_operand(graph, index, form).described;
}

static descriptor describe_window(dnn_graph *graph, const window *w)
{
    const cudnnDataType_t sum_type = CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t axes = 2, padding[] = {w->rows.padding, w->columns.padding};
    const int64_t dilations[] = {1, 1}, strides[] = {w->rows.stride, w->columns.stride};
    const attribute all[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sum_type},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 2, padding},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, 2, padding},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, 2, dilations},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, 2, strides}};
    return dnn_describe(graph, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, all, TH_COUNT(all));
}

static void describe_convolution(dnn_graph *graph, const void *sizes)
{
    const convolution *of = sizes;
    const struct direction *way = &directions[of->result];
    descriptor operands[CONVOLUTION_OPERANDS], movement = describe_window(graph, &of->sizes);
    for (int i = 0; i < CONVOLUTION_OPERANDS; i++)
        operands[i] = describe_operand(graph, of, i);
    const float alpha = 1, beta = 0;
    const attribute all[] = {
        LINK(way->operands[0], operands[0]),       LINK(way->operands[1], operands[1]),
        LINK(way->operands[2], operands[2]),       LINK(way->window, movement),
        {way->alpha, CUDNN_TYPE_FLOAT, 1, &alpha}, {way->beta, CUDNN_TYPE_FLOAT, 1, &beta}};
    dnn_add_operation(graph, way->type, all, TH_COUNT(all));
}

th_status convolver_find(device *gpu, const window *sizes, enum convolution_result result,
                         const dnn_graph **found, th_error *error)
{
    const convolution of = {*sizes, result,
                            gpu->precision == TH_PRECISION_BF16 ? CUDNN_DATA_BFLOAT16
                                                                : CUDNN_DATA_FLOAT};
    const dnn_request wanted = {describe_convolution, &of, sizeof of, MOST_WORKSPACE_BYTES,
                                .prefers_tensor_cores = sizes->groups == 1};
    const th_status status = dnn_graph_find(gpu, &wanted, found, error);
    if (status != TH_UNSUPPORTED)
        return status;
    return th_fail(error, status,
                   "%s; try [run] microbatch, another precision, or [backend.cuda] "
                   "deterministic = false",
                   error->message);
}

METHOD(convolution, dnn_call, workspace, dnn_call_launch);
