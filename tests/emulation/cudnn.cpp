/* cuDNN's graph interface, for one convolution in NHWC or for operations to be fused. The
 * heuristics offer unsuitable engines first, and for a convolution these compute as their notes
 * say. */
#include "emulation.h"
#include "fusion.h"

#include <algorithm>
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

/* The attributes that the manual gives each kind of descriptor, with their types. */
struct rule {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    bool is_optional = false;
};

#define RULE(name, type)                                                                           \
    {                                                                                              \
        CUDNN_ATTR_##name, CUDNN_TYPE_##type                                                       \
    }
#define OPTIONAL(name, type)                                                                       \
    {                                                                                              \
        CUDNN_ATTR_##name, CUDNN_TYPE_##type, true                                                 \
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
      RULE(TENSOR_BYTE_ALIGNMENT, INT64), RULE(TENSOR_IS_VIRTUAL, BOOLEAN),
      RULE(TENSOR_IS_BY_VALUE, BOOLEAN)}},
    {CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
     {RULE(POINTWISE_MODE, POINTWISE_MODE), RULE(POINTWISE_MATH_PREC, DATA_TYPE),
      OPTIONAL(POINTWISE_AXIS, INT64)}},
    {CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
     {RULE(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE), RULE(REDUCTION_COMP_TYPE, DATA_TYPE)}},
    {CUDNN_BACKEND_MATMUL_DESCRIPTOR, {RULE(MATMUL_COMP_TYPE, DATA_TYPE)}},
    /* These four have the result first, and then the inputs in their order. */
    {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
     {LINK(OPERATION_POINTWISE_YDESC), LINK(OPERATION_POINTWISE_XDESC),
      OPTIONAL(OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR),
      OPTIONAL(OPERATION_POINTWISE_TDESC, BACKEND_DESCRIPTOR),
      LINK(OPERATION_POINTWISE_PW_DESCRIPTOR)}},
    {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
     {LINK(OPERATION_REDUCTION_YDESC), LINK(OPERATION_REDUCTION_XDESC),
      LINK(OPERATION_REDUCTION_DESC)}},
    {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
     {LINK(OPERATION_MATMUL_CDESC), LINK(OPERATION_MATMUL_ADESC), LINK(OPERATION_MATMUL_BDESC),
      LINK(OPERATION_MATMUL_DESC)}},
    {CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
     {LINK(OPERATION_RESHAPE_YDESC), LINK(OPERATION_RESHAPE_XDESC)}},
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
    made.is_bf16 = value_of(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16;
    REQUIRE(made.is_bf16 ? setting("EMULATED_CAPABILITY", 90) >= 80
                         : value_of(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_FLOAT ||
                               value_of(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL));
    return made;
}

static strided read_image(const descriptor *tensor)
{
    const strided made = read_tensor(tensor);
    int64_t dense = 1;
    REQUIRE(!value_of(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL));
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
        op.operands[each] = read_image(tensor_of(operation, each));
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

static bool is_fusion(const descriptor *graph)
{
    return graph->attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size() > 1;
}

/* Also lists each tensor's descriptor by its id. */
static fusion read_fusion(const descriptor *graph, std::map<int64_t, const descriptor *> &named)
{
    fusion made;
    for (int64_t handle : graph->attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
        const descriptor *operation = alive((void *)handle);
        fused_operation op = {operation->type, 0, 0, {}, 0};
        for (const rule &each : rules.at(operation->type)) {
            if (!operation->attributes.count(each.name))
                continue;
            const descriptor *part = alive((void *)value_of(operation, each.name));
            if (part->type != CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
                op.mode = value_of(part, rules.at(part->type)[0].name);
                if (part->attributes.count(CUDNN_ATTR_POINTWISE_AXIS))
                    op.axis = value_of(part, CUDNN_ATTR_POINTWISE_AXIS);
                continue;
            }
            const int64_t id = value_of(part, CUDNN_ATTR_TENSOR_UNIQUE_ID);
            REQUIRE(named.emplace(id, part).first->second == part);
            made.tensors[id] = {read_tensor(part),
                                value_of(part, CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0, 0};
            op.inputs.push_back(id);
        }
        op.output = op.inputs[0];
        op.inputs.erase(op.inputs.begin());
        made.operations.push_back(op);
    }
    check_shapes(made);
    return made;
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
    const size_t bytes = is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
    std::vector<int64_t> &kept = self->attributes[name] = std::vector<int64_t>(count);
    for (int64_t i = 0; i < count; i++) {
        memcpy(&kept[i], (const char *)values + i * bytes, bytes);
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
    REQUIRE(!self->is_final);
    for (const rule &each : rules.at(self->type))
        REQUIRE(each.is_optional || self->attributes.count(each.name));
    if (self->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && !is_fusion(self))
        read_graph(self);
    if (self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
        (configuration_of(self)->chosen == UNSUPPORTED ||
         (is_fusion(graph_of(configuration_of(self))) && !setting("EMULATED_NVRTC", 1))))
        return CUDNN_STATUS_NOT_SUPPORTED;
    self->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

/* Returns how many there are. For groups only the fallback has an engine that suits all. */
static int64_t offer_engines(const descriptor *heuristics, int64_t wanted, void **into)
{
    const descriptor *graph = graph_of(heuristics);
    const convolution op = is_fusion(graph) ? convolution{} : read_graph(graph);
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

static void *bound_address(const descriptor *pack, const descriptor *tensor)
{
    const std::vector<int64_t> &ids = pack->attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const int64_t id = value_of(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID);
    REQUIRE(std::count(ids.begin(), ids.end(), id) == 1);
    const int64_t *addresses = values_of(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, ids.size());
    return (void *)addresses[std::find(ids.begin(), ids.end(), id) - ids.begin()];
}

static void bind(const descriptor *pack, const descriptor *tensor, strided &operand)
{
    operand.memory =
        device_memory(bound_address(pack, tensor), extent_of(operand) * (operand.is_bf16 ? 2 : 4),
                      value_of(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
}

static std::function<void()> bound_convolution(const descriptor *graph, const descriptor *pack,
                                               engine chosen)
{
    convolution op = read_graph(graph);
    values_of(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 3);
    for (role each : {X, W, Y})
        bind(pack, tensor_of(alive((void *)value_of(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)), each),
             op.operands[each]);
    float (*const preparations[])(float) = {shaken, rounded_to_bf16, nullptr, rounded_to_tf32,
                                            nullptr};
    op.prepare = preparations[chosen];
    return [=] { convolve(op); };
}

static std::function<void()> bound_fusion(const descriptor *graph, const descriptor *pack)
{
    std::map<int64_t, const descriptor *> named;
    fusion op = read_fusion(graph, named);
    size_t bound = 0;
    for (auto &[id, tensor] : op.tensors) {
        if (value_of(named[id], CUDNN_ATTR_TENSOR_IS_VIRTUAL))
            continue;
        bound++;
        if (tensor.is_constant)
            tensor.constant = *(const float *)bound_address(pack, named[id]);
        else
            bind(pack, named[id], tensor);
    }
    values_of(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, bound);
    return [=] { run_fused(op); };
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack)
{
    const descriptor *pack = finished(variant_pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    const descriptor *configuration =
        configuration_of(finished(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR));
    const descriptor *graph = graph_of(configuration);
    const std::function<void()> work = is_fusion(graph)
                                           ? bound_fusion(graph, pack)
                                           : bound_convolution(graph, pack, configuration->chosen);
    void *workspace = device_memory((void *)value_of(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                                    WORKSPACE_BYTES, 128);
    enqueue_kernel(handle->stream, [=] {
        memset(workspace, 0xFF, WORKSPACE_BYTES);
        work();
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
    return setting("EMULATED_CUDNN", 91900);
}

const char *cudnnGetErrorString(cudnnStatus_t)
{
    return "an emulated error";
}

void cudnnGetLastErrorString(char *message, size_t)
{
    *message = 0;
}
