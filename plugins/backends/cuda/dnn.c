#include "dnn.h"

#include <stdlib.h>
#include <string.h>

#define MOST_PARTS 96
#define MOST_OPERATIONS 24
#define MOST_CONSTANTS 4
#define MOST_ENGINES 256
#define OPERAND_ALIGNMENT 32

/* The ids of an operand, a constant and a temporary count from these. */
enum {
    FIRST_OPERAND = 1,
    FIRST_CONSTANT = FIRST_OPERAND + DNN_MOST_OPERANDS,
    FIRST_TEMPORARY = FIRST_CONSTANT + MOST_CONSTANTS
};

struct dnn_graph {
    dnn_graph *next;
    dnn_request wanted;
    /* Each is made from earlier ones, which are kept for as long as it is. */
    descriptor parts[MOST_PARTS], whole, heuristics, configuration, plan;
    descriptor operations[MOST_OPERATIONS]; /* among the parts */
    float constants[MOST_CONSTANTS];
    int part_count, operation_count, constant_count;
    bool needs_tensor_cores;
    int64_t workspace_bytes;
    th_status status; /* of the description */
    th_error *error;
    int64_t sizes[]; /* a copy of the request's */
};

th_status dnn_status(cudnnStatus_t result, const char *call, th_error *error)
{
    if (result == CUDNN_STATUS_SUCCESS)
        return TH_OK;
    char detail[512] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    return th_fail(error, TH_FAILED, "%s: %s %s", call, cudnnGetErrorString(result), detail);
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

static bool has_room(dnn_graph *graph, int count, int most)
{
    if (graph->status == TH_OK && count == most)
        graph->status = th_fail(graph->error, TH_FAILED, "a graph for cuDNN is too large");
    return graph->status == TH_OK;
}

descriptor dnn_describe(dnn_graph *graph, cudnnBackendDescriptorType_t type,
                        const attribute *attributes, size_t count)
{
    if (!has_room(graph, graph->part_count, MOST_PARTS))
        return NULL;
    descriptor *made = &graph->parts[graph->part_count++];
    graph->status = describe(made, type, attributes, count, graph->error);
    return *made;
}

void dnn_add_operation(dnn_graph *graph, cudnnBackendDescriptorType_t type,
                       const attribute *attributes, size_t count)
{
    if (has_room(graph, graph->operation_count, MOST_OPERATIONS))
        graph->operations[graph->operation_count++] = dnn_describe(graph, type, attributes, count);
}

static dnn_tensor describe_tensor(dnn_graph *graph, int64_t id, dnn_tensor form)
{
    const int64_t alignment = OPERAND_ALIGNMENT;
    const bool is_temporary = id >= FIRST_TEMPORARY,
               is_constant = id >= FIRST_CONSTANT && !is_temporary;
    const attribute all[] = {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &form.type},
                             {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, form.dims},
                             {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, form.strides},
                             {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id},
                             {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1,
                              is_constant ? &(int64_t){sizeof(float)} : &alignment},
                             {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_temporary},
                             {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &is_constant}};
    form.described = dnn_describe(graph, CUDNN_BACKEND_TENSOR_DESCRIPTOR, all, TH_COUNT(all));
    return form;
}

dnn_tensor dnn_operand(dnn_graph *graph, int index, dnn_tensor form)
{
    return describe_tensor(graph, FIRST_OPERAND + index, form);
}

dnn_tensor dnn_temporary(dnn_graph *graph, dnn_tensor form)
{
    return describe_tensor(graph, FIRST_TEMPORARY + graph->part_count, form);
}

dnn_tensor dnn_constant(dnn_graph *graph, float value)
{
    const dnn_tensor single = {CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {1, 1, 1, 1}, NULL};
    if (!has_room(graph, graph->constant_count, MOST_CONSTANTS))
        return single;
    graph->constants[graph->constant_count] = value;
    return describe_tensor(graph, FIRST_CONSTANT + graph->constant_count++, single);
}

static th_status describe_whole(const device *gpu, dnn_graph *self, th_error *error)
{
    self->error = error;
    self->wanted.describe(self, self->sizes);
    TH_TRY(self->status);
    const attribute all[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, self->operation_count,
         self->operations},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &gpu->streams[MAIN_STREAM].dnn}};
    return describe(&self->whole, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, all, TH_COUNT(all),
                    error);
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

static th_status check_notes(const device *gpu, const dnn_graph *self, descriptor configuration,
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
static th_status try_engine(const device *gpu, dnn_graph *self, descriptor configuration,
                            th_error *error)
{
    descriptor engine = NULL;
    th_status status = check_notes(gpu, self, configuration, &engine, error);
    discard(&engine);
    TH_TRY(status);
    const attribute plan[] = {
        LINK(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration),
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &gpu->streams[MAIN_STREAM].dnn}};
    TH_TRY(describe(&self->plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, plan, TH_COUNT(plan),
                    error));
    int64_t count;
    DNN_TRY(cudnnBackendGetAttribute, self->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
            CUDNN_TYPE_INT64, 1, &count, &self->workspace_bytes);
    if (self->workspace_bytes < 0 || self->workspace_bytes > self->wanted.most_workspace_bytes)
        return th_fail(error, TH_UNSUPPORTED, "it needs too much work space");
    return TH_OK;
}

/* Fills `offered`, the best first. */
static th_status ask_heuristics(dnn_graph *self, cudnnBackendHeurMode_t mode, descriptor *offered,
                                int64_t *count, th_error *error)
{
    descriptor *heuristics = &self->heuristics;
    const attribute question[] = {LINK(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, self->whole),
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

static bool choose_engine(const device *gpu, dnn_graph *self, cudnnBackendHeurMode_t mode,
                          th_error *error)
{
    descriptor offered[MOST_ENGINES] = {0}, *chosen = &self->configuration;
    int64_t count = 0;
    if (ask_heuristics(self, mode, offered, &count, error) != TH_OK)
        count = 0;
    for (int64_t i = 0; i < MOST_ENGINES; i++) {
        if (i < count && !*chosen && try_engine(gpu, self, offered[i], error) == TH_OK) {
            *chosen = offered[i];
            continue;
        }
        if (!*chosen)
            discard(&self->plan);
        discard(&offered[i]);
    }
    return *chosen != NULL;
}

/* The heuristics sometimes put an engine without tensor cores first that is several times slower.
 */
static bool choose_any_engine(const device *gpu, dnn_graph *self, th_error *error)
{
    self->needs_tensor_cores =
        gpu->precision != TH_PRECISION_FP32 && self->wanted.prefers_tensor_cores;
    if (self->needs_tensor_cores && choose_engine(gpu, self, CUDNN_HEUR_MODE_A, error))
        return true;
    self->needs_tensor_cores = false;
    return choose_engine(gpu, self, CUDNN_HEUR_MODE_A, error) ||
           choose_engine(gpu, self, CUDNN_HEUR_MODE_FALLBACK, error);
}

static bool answers(const dnn_graph *known, const dnn_request *wanted)
{
    return known->wanted.describe == wanted->describe &&
           !memcmp(known->sizes, wanted->sizes, wanted->sizes_bytes);
}

th_status dnn_graph_find(device *gpu, const dnn_request *wanted, const dnn_graph **found,
                         th_error *error)
{
    for (*found = gpu->dnn_graphs; *found; *found = (*found)->next)
        if (answers(*found, wanted))
            return TH_OK;
    dnn_graph *self = calloc(1, sizeof *self + wanted->sizes_bytes);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    self->wanted = *wanted;
    self->wanted.sizes = memcpy(self->sizes, wanted->sizes, wanted->sizes_bytes);
    th_status status = describe_whole(gpu, self, error);
    if (status == TH_OK && !choose_any_engine(gpu, self, error))
        status = th_fail(error, TH_UNSUPPORTED, "cuDNN has no engine for this (of the last: %s)",
                         error->message);
    if (status != TH_OK) {
        dnn_graphs_free(self);
        return status;
    }
    self->next = gpu->dnn_graphs;
    *found = gpu->dnn_graphs = self;
    return TH_OK;
}

void dnn_graphs_free(dnn_graph *first)
{
    while (first) {
        dnn_graph *next = first->next;
        discard(&first->plan);
        discard(&first->configuration);
        discard(&first->heuristics);
        discard(&first->whole);
        while (first->part_count > 0)
            discard(&first->parts[--first->part_count]);
        free(first);
        first = next;
    }
}

int64_t dnn_workspace_floats(const dnn_graph *chosen)
{
    return chosen->workspace_bytes / (int64_t)sizeof(float) + 1;
}

/* cuDNN reads the constants from the host's memory, during the call. */
th_status dnn_call_launch(const void *arguments, const pass *now, th_error *error)
{
    const dnn_call *op = arguments;
    const void *pointers[DNN_MOST_OPERANDS + MOST_CONSTANTS];
    int64_t ids[TH_COUNT(pointers)], count = 0;
    for (int i = 0; i < DNN_MOST_OPERANDS; i++)
        if (op->operands[i].data) {
            ids[count] = FIRST_OPERAND + i;
            pointers[count++] = op->operands[i].data;
        }
    for (int i = 0; i < op->chosen->constant_count; i++) {
        ids[count] = FIRST_CONSTANT + i;
        pointers[count++] = &op->chosen->constants[i];
    }
    const attribute all[] = {
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, pointers},
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &op->workspace.data}};
    descriptor operands = NULL;
    th_status status =
        describe(&operands, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, all, TH_COUNT(all), error);
    if (status == TH_OK)
        status = dnn_status(cudnnBackendExecute(now->on->dnn, op->chosen->plan, operands),
                            "cudnnBackendExecute", error);
    discard(&operands);
    return status;
}
