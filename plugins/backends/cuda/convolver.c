#include "convolver.h"

#include <stdlib.h>
#include <string.h>

#define MOST_WORKSPACE_BYTES ((int64_t)1 << 30)
#define MOST_ENGINES 256
#define OPERAND_ALIGNMENT 32

typedef cudnnBackendDescriptor_t descriptor;

/* Each is made from earlier ones, which are kept for as long as it is. */
enum part {
    PART_WINDOW = CONVOLUTION_OPERANDS, /* after the tensors */
    PART_OPERATION,
    PART_GRAPH,
    PART_HEURISTICS,
    PART_CONFIGURATION,
    PART_PLAN,
    PART_COUNT
};

struct convolver {
    convolver *next;
    window sizes;
    enum convolution_result result;
    bool needs_tensor_cores;
    descriptor parts[PART_COUNT];
    int64_t workspace_bytes;
};

static const int64_t operand_ids[CONVOLUTION_OPERANDS] = {'x', 'w', 'y'};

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

th_status dnn_status(cudnnStatus_t result, const char *call, th_error *error)
{
    if (result == CUDNN_STATUS_SUCCESS)
        return TH_OK;
    char detail[512] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    return th_fail(error, TH_FAILED, "%s: %s %s", call, cudnnGetErrorString(result), detail);
}

typedef struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} attribute;

#define LINK(name, target)                                                                         \
    {                                                                                              \
        name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &(target)                                          \
    }

static void discard(descriptor *done)
{
    if (*done)
        cudnnBackendDestroyDescriptor(*done);
    *done = NULL;
}

/* Replaces `*made`, which needs `discard` whatever this returns. */
static th_status describe(descriptor *made, cudnnBackendDescriptorType_t type,
                          const attribute *attributes, size_t count, th_error *error)
{
    discard(made);
    DNN_TRY(cudnnBackendCreateDescriptor, type, made);
    for (const attribute *each = attributes; each < attributes + count; each++)
        DNN_TRY(cudnnBackendSetAttribute, *made, each->name, each->type, each->count, each->values);
    DNN_TRY(cudnnBackendFinalize, *made);
    return TH_OK;
}

/* cuDNN takes the number of groups from the channels of x and of the weight. */
static th_status describe_tensors(const device *gpu, convolver *self, th_error *error)
{
    const window *w = &self->sizes;
    const int64_t all_dims[CONVOLUTION_OPERANDS][4] = {
        {w->batch, w->input_channels, w->rows.input, w->columns.input},
        {w->output_channels, w->input_channels / w->groups, w->rows.kernel, w->columns.kernel},
        {w->batch, w->output_channels, w->rows.output, w->columns.output}};
    const cudnnDataType_t type =
        gpu->precision == TH_PRECISION_BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    const int64_t alignment = OPERAND_ALIGNMENT;
    for (int i = 0; i < CONVOLUTION_OPERANDS; i++) {
        const int64_t *dims = all_dims[i];
        const int64_t strides[] = {dims[1] * dims[2] * dims[3], 1, dims[1] * dims[3], dims[1]};
        const attribute tensor[] = {
            {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
            {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, dims},
            {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, strides},
            {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &operand_ids[i]},
            {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment}};
        TH_TRY(describe(&self->parts[i], CUDNN_BACKEND_TENSOR_DESCRIPTOR, tensor, TH_COUNT(tensor),
                        error));
    }
    return TH_OK;
}

static th_status describe_window(convolver *self, th_error *error)
{
    const window *w = &self->sizes;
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
    return describe(&self->parts[PART_WINDOW], CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, all,
                    TH_COUNT(all), error);
}

static th_status describe_graph(const device *gpu, convolver *self, th_error *error)
{
    TH_TRY(describe_tensors(gpu, self, error));
    TH_TRY(describe_window(self, error));
    const struct direction *way = &directions[self->result];
    descriptor *parts = self->parts;
    const float alpha = 1, beta = 0;
    const attribute operation[] = {
        LINK(way->operands[0], parts[0]),          LINK(way->operands[1], parts[1]),
        LINK(way->operands[2], parts[2]),          LINK(way->window, parts[PART_WINDOW]),
        {way->alpha, CUDNN_TYPE_FLOAT, 1, &alpha}, {way->beta, CUDNN_TYPE_FLOAT, 1, &beta}};
    TH_TRY(describe(&parts[PART_OPERATION], way->type, operation, TH_COUNT(operation), error));
    const attribute graph[] = {
        LINK(CUDNN_ATTR_OPERATIONGRAPH_OPS, parts[PART_OPERATION]),
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &gpu->streams[MAIN_STREAM].dnn}};
    return describe(&parts[PART_GRAPH], CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, graph,
                    TH_COUNT(graph), error);
}

static bool note_is_acceptable(const device *gpu, cudnnBackendNumericalNote_t note)
{
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return !gpu->is_deterministic;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: /* on fp32 that means TF32 */
        return gpu->precision != TH_PRECISION_FP32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
        return gpu->precision == TH_PRECISION_BF16;
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_FFT: /* these round more, and spread a NaN over a tile */
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
        return false;
    default:
        return true;
    }
}

static th_status check_notes(const device *gpu, const convolver *self, descriptor configuration,
                             descriptor *engine, th_error *error)
{
    int64_t count = 0;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    DNN_TRY(cudnnBackendCreateDescriptor, CUDNN_BACKEND_ENGINE_DESCRIPTOR, engine);
    DNN_TRY(cudnnBackendGetAttribute, configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
            CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, engine);
    DNN_TRY(cudnnBackendGetAttribute, *engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
            CUDNN_TYPE_NUMERICAL_NOTE, TH_COUNT(notes), &count, notes);
    bool has_tensor_cores = false;
    for (int64_t i = 0; i < count && i < (int64_t)TH_COUNT(notes); i++) {
        if (!note_is_acceptable(gpu, notes[i]))
            return th_fail(error, TH_UNSUPPORTED, "it is not exact enough, or not deterministic");
        has_tensor_cores |= notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    }
    return has_tensor_cores || !self->needs_tensor_cores
               ? TH_OK
               : th_fail(error, TH_UNSUPPORTED, "it does not use tensor cores");
}

/* The heuristics also offer engines that turn out not to support the graph. */
static th_status try_engine(const device *gpu, convolver *self, descriptor configuration,
                            th_error *error)
{
    descriptor engine = NULL;
    th_status status = check_notes(gpu, self, configuration, &engine, error);
    discard(&engine);
    TH_TRY(status);
    const attribute plan[] = {
        LINK(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration),
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &gpu->streams[MAIN_STREAM].dnn}};
    TH_TRY(describe(&self->parts[PART_PLAN], CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, plan,
                    TH_COUNT(plan), error));
    int64_t count;
    DNN_TRY(cudnnBackendGetAttribute, self->parts[PART_PLAN],
            CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
            &self->workspace_bytes);
    if (self->workspace_bytes < 0 || self->workspace_bytes > MOST_WORKSPACE_BYTES)
        return th_fail(error, TH_UNSUPPORTED, "it needs more than 1 GiB of work space");
    return TH_OK;
}

/* Fills `offered`, the best first. */
static th_status ask_heuristics(convolver *self, cudnnBackendHeurMode_t mode, descriptor *offered,
                                int64_t *count, th_error *error)
{
    descriptor *heuristics = &self->parts[PART_HEURISTICS];
    const attribute question[] = {
        LINK(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, self->parts[PART_GRAPH]),
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode}};
    TH_TRY(describe(heuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, question, TH_COUNT(question),
                    error));
    int64_t wanted = 0;
    DNN_TRY(cudnnBackendGetAttribute, *heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
            CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &wanted, NULL);

    wanted = wanted < MOST_ENGINES ? wanted : MOST_ENGINES;
    for (int64_t i = 0; i < wanted; i++)
        DNN_TRY(cudnnBackendCreateDescriptor, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &offered[i]);
    if (wanted > 0)
        DNN_TRY(cudnnBackendGetAttribute, *heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                CUDNN_TYPE_BACKEND_DESCRIPTOR, wanted, count, offered);
    *count = *count < wanted ? *count : wanted;
    return *count > 0 ? TH_OK : th_fail(error, TH_UNSUPPORTED, "none was offered");
}

static bool choose_engine(const device *gpu, convolver *self, cudnnBackendHeurMode_t mode,
                          th_error *error)
{
    descriptor offered[MOST_ENGINES] = {0}, *chosen = &self->parts[PART_CONFIGURATION];
    int64_t count = 0;
    if (ask_heuristics(self, mode, offered, &count, error) != TH_OK)
        count = 0;
    for (int64_t i = 0; i < MOST_ENGINES; i++) {
        if (i < count && !*chosen && try_engine(gpu, self, offered[i], error) == TH_OK) {
            *chosen = offered[i];
            continue;
        }
        if (!*chosen)
            discard(&self->parts[PART_PLAN]);
        discard(&offered[i]);
    }
    return *chosen != NULL;
}

/* The heuristics sometimes put an engine without tensor cores first that is several times slower.
 */
static bool choose_any_engine(const device *gpu, convolver *self, th_error *error)
{
    self->needs_tensor_cores = gpu->precision != TH_PRECISION_FP32 && self->sizes.groups == 1;
    if (self->needs_tensor_cores && choose_engine(gpu, self, CUDNN_HEUR_MODE_A, error))
        return true;
    self->needs_tensor_cores = false;
    return choose_engine(gpu, self, CUDNN_HEUR_MODE_A, error) ||
           choose_engine(gpu, self, CUDNN_HEUR_MODE_FALLBACK, error);
}

th_status convolver_find(device *gpu, const window *sizes, enum convolution_result result,
                         const convolver **found, th_error *error)
{
    for (*found = gpu->convolvers; *found; *found = (*found)->next)
        if ((*found)->result == result && !memcmp(&(*found)->sizes, sizes, sizeof *sizes))
            return TH_OK;
    convolver *self = calloc(1, sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (convolver){.sizes = *sizes, .result = result};
    th_status status = describe_graph(gpu, self, error);
    if (status == TH_OK && !choose_any_engine(gpu, self, error))
        status = th_fail(error, TH_UNSUPPORTED,
                         "cuDNN has no engine for this convolution (of the last: %s); try [run] "
                         "microbatch, another precision, or [backend.cuda] deterministic = false",
                         error->message);
    if (status != TH_OK) {
        convolvers_free(self);
        return status;
    }
    self->next = gpu->convolvers;
    *found = gpu->convolvers = self;
    return TH_OK;
}

void convolvers_free(convolver *first)
{
    while (first) {
        convolver *next = first->next;
        for (int part = PART_COUNT; part-- > 0;)
            discard(&first->parts[part]);
        free(first);
        first = next;
    }
}

int64_t convolver_workspace_bytes(const convolver *chosen)
{
    return chosen->workspace_bytes;
}

static th_status convolution_launch(const void *arguments, const pass *now, th_error *error)
{
    const convolution *op = arguments;
    void *const pointers[] = {op->operands[0].data, op->operands[1].data, op->operands[2].data};
    const attribute all[] = {
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, CONVOLUTION_OPERANDS,
         pointers},
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, CONVOLUTION_OPERANDS, operand_ids},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &op->workspace.data}};
    descriptor operands = NULL;
    th_status status =
        describe(&operands, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, all, TH_COUNT(all), error);
    if (status == TH_OK)
        status =
            dnn_status(cudnnBackendExecute(now->on->dnn, op->chosen->parts[PART_PLAN], operands),
                       "cudnnBackendExecute", error);
    discard(&operands);
    return status;
}

METHOD(convolution, convolution, workspace, convolution_launch);
