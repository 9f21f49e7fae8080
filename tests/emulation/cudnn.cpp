/* cuDNN's graph interface, for one convolution in NHWC. The heuristics offer unsuitable engines
 * first, and these compute as their notes say. */
#include "convolution.h"
#include "emulation.h"

#include <cudnn.h>
#include <map>
#include <set>
#include <stdlib.h>
#include <string.h>
#include <vector>

#define WORKSPACE_BYTES 1000

struct cudnnContext {
    cudaStream_t stream;
};

enum engine {
    NONDETERMINISTIC,
    DOWN_CONVERTING,
    UNSUPPORTED,
    TENSOR_CORE,
    PLAIN
};

struct descriptor {
    cudnnBackendDescriptorType_t type;
    bool is_final;
    std::map<int, std::vector<int64_t>> attributes; /* each value widened, a float by its bits */
    engine chosen;
};

static std::set<descriptor *> descriptors;

static descriptor *alive(const void *handle)
{
    REQUIRE(descriptors.count((descriptor *)handle));
    return (descriptor *)handle;
}

static descriptor *finished(const void *handle, cudnnBackendDescriptorType_t type)
{
    REQUIRE(alive(handle)->is_final && alive(handle)->type == type);
    return alive(handle);
}

static const int64_t *values_of(const descriptor *of, int name, size_t count)
{
    REQUIRE(of->attributes.count(name) && of->attributes.at(name).size() == count);
    return of->attributes.at(name).data();
}

static int64_t value_of(const descriptor *of, int name)
{
    return *values_of(of, name, 1);
}

static descriptor *linked(const descriptor *of, int name, cudnnBackendDescriptorType_t type)
{
    return finished((void *)value_of(of, name), type);
}

/* The attributes that the manual requires of each kind of descriptor, with their types. */
struct rule {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
};

#define RULE(name, type)                                                                           \
    {                                                                                              \
        CUDNN_ATTR_##name, CUDNN_TYPE_##type                                                       \
    }
#define LINK(name) RULE(name, BACKEND_DESCRIPTOR)
#define OPERATION(way, x, w, y)                                                                    \
    {                                                                                              \
        LINK(OPERATION_CONVOLUTION_##way##_##x), LINK(OPERATION_CONVOLUTION_##way##_##w),          \
            LINK(OPERATION_CONVOLUTION_##way##_##y),                                               \
            LINK(OPERATION_CONVOLUTION_##way##_CONV_DESC),                                         \
            RULE(OPERATION_CONVOLUTION_##way##_ALPHA, FLOAT),                                      \
            RULE(OPERATION_CONVOLUTION_##way##_BETA, FLOAT)                                        \
    }

enum {
    WINDOW_RULE = 3,
    ALPHA_RULE,
    BETA_RULE
};

static const std::map<cudnnBackendDescriptorType_t, std::vector<rule>> rules = {
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
     {RULE(TENSOR_DATA_TYPE, DATA_TYPE), RULE(TENSOR_DIMENSIONS, INT64),
      RULE(TENSOR_STRIDES, INT64), RULE(TENSOR_UNIQUE_ID, INT64),
      RULE(TENSOR_BYTE_ALIGNMENT, INT64)}},
    {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
     {RULE(CONVOLUTION_COMP_TYPE, DATA_TYPE), RULE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE),
      RULE(CONVOLUTION_SPATIAL_DIMS, INT64), RULE(CONVOLUTION_PRE_PADDINGS, INT64),
      RULE(CONVOLUTION_POST_PADDINGS, INT64), RULE(CONVOLUTION_DILATIONS, INT64),
      RULE(CONVOLUTION_FILTER_STRIDES, INT64)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, OPERATION(FORWARD, X, W, Y)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, OPERATION(BWD_DATA, DX, W, DY)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     OPERATION(BWD_FILTER, X, DW, DY)},
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
     {LINK(OPERATIONGRAPH_OPS), RULE(OPERATIONGRAPH_HANDLE, HANDLE)}},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
     {LINK(ENGINEHEUR_OPERATION_GRAPH), RULE(ENGINEHEUR_MODE, HEUR_MODE)}},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
     {LINK(EXECUTION_PLAN_ENGINE_CONFIG), RULE(EXECUTION_PLAN_HANDLE, HANDLE)}},
    {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
     {RULE(VARIANT_PACK_UNIQUE_IDS, INT64), RULE(VARIANT_PACK_DATA_POINTERS, VOID_PTR),
      RULE(VARIANT_PACK_WORKSPACE, VOID_PTR)}},
};

static descriptor *tensor_of(const descriptor *operation, int which)
{
    return linked(operation, rules.at(operation->type)[which].name,
                  CUDNN_BACKEND_TENSOR_DESCRIPTOR);
}

static strided read_tensor(const descriptor *tensor)
{
    strided made = {};
    memcpy(made.dims, values_of(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, 4), sizeof made.dims);
    memcpy(made.strides, values_of(tensor, CUDNN_ATTR_TENSOR_STRIDES, 4), sizeof made.strides);
    int64_t type = value_of(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE), dense = 1;
    made.is_bf16 = type == CUDNN_DATA_BFLOAT16;
    REQUIRE(type == CUDNN_DATA_FLOAT || (made.is_bf16 && setting("EMULATED_CAPABILITY", 90) >= 80));
    REQUIRE(value_of(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) % 16 == 0); /* for tensor cores */
    for (int axis : {1, 3, 2, 0}) {
        REQUIRE(made.dims[axis] >= 1 && made.strides[axis] == dense);
        dense *= made.dims[axis];
    }
    return made;
}

static void read_window(const descriptor *window, convolution &op)
{
    REQUIRE(value_of(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT);
    REQUIRE(value_of(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION);
    REQUIRE(value_of(window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2);
    for (int axis = 0; axis < 2; axis++) {
        op.padding[axis] = values_of(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 2)[axis];
        op.strides[axis] = values_of(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 2)[axis];
        REQUIRE(values_of(window, CUDNN_ATTR_CONVOLUTION_DILATIONS, 2)[axis] == 1);
        int64_t room = op.operands[X].dims[2 + axis] - op.operands[W].dims[2 + axis] +
                       op.padding[axis] +
                       values_of(window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 2)[axis];
        REQUIRE(room >= 0 && op.operands[Y].dims[2 + axis] == room / op.strides[axis] + 1);
    }
}

static convolution read_graph(const descriptor *graph)
{
    const descriptor *operation = alive((void *)value_of(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS));
    const std::vector<rule> &names = rules.at(operation->type);
    convolution op = {};
    op.result = operation->type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ? Y
                : operation->type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
                    ? X
                    : W;
    for (role each : {X, W, Y})
        op.operands[each] = read_tensor(tensor_of(operation, each));
    read_window(linked(operation, names[WINDOW_RULE].name, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
                op);
    const strided &x = op.operands[X], &w = op.operands[W], &y = op.operands[Y];
    REQUIRE(x.is_bf16 == w.is_bf16 && x.is_bf16 == y.is_bf16);
    REQUIRE(x.dims[0] == y.dims[0] && w.dims[0] == y.dims[1] && x.dims[1] % w.dims[1] == 0);
    REQUIRE(w.dims[0] % (x.dims[1] / w.dims[1]) == 0);
    REQUIRE(value_of(operation, names[ALPHA_RULE].name) == 0x3F800000); /* 1 */
    REQUIRE(value_of(operation, names[BETA_RULE].name) == 0);
    return op;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *handle)
{
    *handle =
        (cudnnBackendDescriptor_t)*descriptors.insert(new descriptor{type, false, {}, PLAIN}).first;
    live_objects++;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle)
{
    descriptor *done = alive(handle);
    descriptors.erase(done);
    delete done;
    live_objects--;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values)
{
    descriptor *self = alive(handle);
    bool is_allowed = false;
    for (const rule &each : rules.at(self->type))
        is_allowed |= each.name == name && each.type == type;
    REQUIRE(is_allowed && !self->is_final && count >= 1 && values);
    bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                   type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    std::vector<int64_t> &kept = self->attributes[name] = std::vector<int64_t>(count);
    for (int64_t i = 0; i < count; i++) {
        memcpy(&kept[i], (const char *)values + i * (is_wide ? 8 : 4), is_wide ? 8 : 4);
        REQUIRE(type != CUDNN_TYPE_BACKEND_DESCRIPTOR || alive((void *)kept[i])->is_final);
    }
    return CUDNN_STATUS_SUCCESS;
}

static descriptor *configuration_of(const descriptor *plan)
{
    return linked(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                  CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
}

/* Of heuristics, or of a configuration that they have filled. */
static descriptor *graph_of(const descriptor *self)
{
    return linked(self, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
                  CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle)
{
    descriptor *self = alive(handle);
    REQUIRE(!self->is_final && self->attributes.size() == rules.at(self->type).size());
    if (self->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
        read_graph(self);
    if (self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
        configuration_of(self)->chosen == UNSUPPORTED)
        return CUDNN_STATUS_NOT_SUPPORTED;
    self->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

/* Returns how many there are. For groups only the fallback has an engine that suits all. */
static int64_t offer_engines(const descriptor *heuristics, int64_t wanted, void **into)
{
    const convolution op = read_graph(graph_of(heuristics));
    bool has_groups = op.operands[X].dims[1] != op.operands[W].dims[1];
    bool is_fallback = value_of(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
    int64_t count = has_groups && !is_fallback ? PLAIN : PLAIN + 1;
    for (int64_t i = 0; i < wanted && i < count; i++) {
        descriptor *filled = alive(into[i]);
        REQUIRE(filled->type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR && !filled->is_final);
        *filled = {filled->type, true, heuristics->attributes, (engine)i};
    }
    return count;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted,
                                       int64_t *count, void *values)
{
    *count = 1;
    REQUIRE(wanted >= 1 || name == CUDNN_ATTR_ENGINEHEUR_RESULTS);
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        *count = offer_engines(finished(handle, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR), wanted,
                               (void **)values);
    } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        descriptor *filled = alive(*(void **)values);
        REQUIRE(filled->type == CUDNN_BACKEND_ENGINE_DESCRIPTOR && !filled->is_final);
        filled->chosen = finished(handle, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)->chosen;
        filled->is_final = true;
    } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE) {
        engine chosen = finished(handle, CUDNN_BACKEND_ENGINE_DESCRIPTOR)->chosen;
        *(cudnnBackendNumericalNote_t *)values =
            chosen == NONDETERMINISTIC  ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
            : chosen == DOWN_CONVERTING ? CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS
            : chosen == TENSOR_CORE     ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE
                                        : CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
    } else {
        REQUIRE(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64);
        finished(handle, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        *(int64_t *)values = WORKSPACE_BYTES;
    }
    return CUDNN_STATUS_SUCCESS;
}

static float shaken(float value)
{
    static unsigned pattern;
    return value * (rand_r(&pattern) % 2 ? 1 : 1 + 0x1p-22f);
}

static float narrowed(float value)
{
    uint16_t bits;
    element_write(&bits, 0, true, value);
    return element_read(&bits, 0, true);
}

static void *bound_memory(const descriptor *pack, const descriptor *tensor, size_t bytes)
{
    const int64_t *ids = values_of(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 3);
    REQUIRE(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2]);
    int at = 0;
    while (ids[at] != value_of(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID))
        REQUIRE(++at < 3);
    return device_memory((void *)values_of(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 3)[at],
                         bytes, value_of(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack)
{
    const descriptor *pack = finished(variant_pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    const descriptor *configuration =
        configuration_of(finished(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR));
    const descriptor *graph = graph_of(configuration);
    convolution op = read_graph(graph);
    for (role each : {X, W, Y}) {
        strided &operand = op.operands[each];
        operand.memory = bound_memory(
            pack, tensor_of(alive((void *)value_of(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)), each),
            operand.dims[0] * operand.strides[0] * (operand.is_bf16 ? 2 : 4));
    }
    float (*const preparations[])(float) = {shaken, narrowed, nullptr, rounded_to_tf32, nullptr};
    op.prepare = preparations[configuration->chosen];
    void *workspace = device_memory((void *)value_of(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                                    WORKSPACE_BYTES, 128);
    enqueue_kernel(handle->stream, [=] {
        memset(workspace, 0xFF, WORKSPACE_BYTES);
        convolve(op);
        memset(workspace, 0xFF, WORKSPACE_BYTES);
    });
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    *handle = new cudnnContext{};
    live_objects++;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    delete handle;
    live_objects--;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

size_t cudnnGetVersion()
{
    return CUDNN_VERSION;
}

const char *cudnnGetErrorString(cudnnStatus_t)
{
    return "an emulated error";
}

void cudnnGetLastErrorString(char *message, size_t)
{
    *message = 0;
}
