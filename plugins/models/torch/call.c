/* A call's name, its tensors and its results. */
#include "call.h"

#include <inttypes.h>
#include <stdlib.h>

#define ATEN "torch.ops.aten."
#define MOST_VIEW_DEPTH 1000

void node_module(const json_t *node, char *path, size_t bytes)
{
    const char *stack = text_of(member(node, "metadata"), "nn_module_stack");
    const char *last = strrchr(stack, ';'), *comma = strchr(last ? last : stack, ',');
    const int length = comma && comma[1] != '_' ? (int)strcspn(comma + 1, ",") : 0;
    snprintf(path, bytes, "%.*s", length ? length : INT32_MAX,
             length ? comma + 1 : "the model itself");
}

th_value refuse(call *op, const char *format, ...)
{
    char reason[1024], path[256], message[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    node_module(op->node, path, sizeof path);
    snprintf(message, sizeof message, "%s in %s: %s", op->name, path, reason);
    op->graph->refuse(op->graph, op->node ? message : reason);
    op->in->shared->has_failed = true;
    return th_constant(op->graph, 0);
}

void call_name(call *op)
{
    const char *target = text_of(op->node, "target");
    const bool is_aten = strncmp(target, ATEN, strlen(ATEN)) == 0;
    target += is_aten ? strlen(ATEN) : 0;
    size_t length = is_aten ? strcspn(target, ".") : strlen(target);
    op->overload = target + length + (target[length] != 0);
    op->is_in_place = length > 2 && target[length - 1] == '_' && target[length - 2] != '_';
    snprintf(op->name, sizeof op->name, "%.*s", (int)(length - op->is_in_place), target);
    if (is_named(op, "__iand__") || is_named(op, "__ior__")) {
        memmove(op->name + 2, op->name + 3, strlen(op->name + 2));
        op->is_in_place = true;
    }
}

tensor *tensor_new(interpreter *shared, th_value value)
{
    static tensor spare;
    tensor *made = calloc(1, sizeof *made);
    if (!made) {
        shared->graph->refuse(shared->graph, "no memory to read it");
        shared->has_failed = true;
        spare = (tensor){.value = value};
        return &spare;
    }
    *made = (tensor){.next = shared->tensors, .value = value};
    return shared->tensors = made;
}

void block_bind(block *in, const char *name, tensor *bound)
{
    if ((in->named_count & (in->named_count - 1)) == 0) {
        tensor **grown = realloc(in->named, (2 * in->named_count + 1) * sizeof(tensor *));
        if (!grown)
            return; /* its readers will miss it */
        in->named = grown;
    }
    in->named[in->named_count] = bound;
    json_object_set_new(in->numbers, name, json_integer((json_int_t)in->named_count++));
}

tensor *block_find(const block *in, const char *name)
{
    const json_t *index = member(in->numbers, name);
    return index ? in->named[json_integer_value(index)] : NULL;
}

const char *tensor_name(const json_t *argument)
{
    return text_of(member(argument, "as_tensor") ? member(argument, "as_tensor") : argument,
                   "name");
}

static const json_t *record_of(const call *op, const char *name)
{
    return member(member(op->in->graph, "tensor_values"), name);
}

th_shape recorded_shape(call *op, const char *name)
{
    const json_t *sizes = member(record_of(op, name), "sizes");
    th_shape shape = {.type = TH_FLOAT32};
    double count = 1;
    if (json_array_size(sizes) > TH_MAX_RANK) {
        refuse(op, "it has %zu dimensions, and trainhost takes %d", json_array_size(sizes),
               TH_MAX_RANK);
        return shape;
    }
    EACH(size, sizes)
    {
        const double length = symbols_evaluate(&op->in->shared->sizes, size);
        count *= fmax(length, 1);
        if (!(length >= 0 && length <= INT32_MAX && count <= 0x1p40)) {
            refuse(op, isnan(length) ? "its size depends on the values of the data"
                                     : "its size is impossible for these inputs");
            return (th_shape){.type = TH_FLOAT32};
        }
        shape.dims[shape.rank++] = (int64_t)length;
    }
    return shape;
}

int64_t recorded_dtype(const call *op, const char *name)
{
    return integer_of(record_of(op, name), "dtype");
}

bool recorded_is_contiguous(const call *op, const char *name)
{
    const json_t *sizes = member(record_of(op, name), "sizes"),
                 *strides = member(record_of(op, name), "strides");
    const symbols *known = &op->in->shared->sizes;
    double dense = 1;
    for (size_t axis = json_array_size(sizes); axis-- > 0;) {
        const double length = symbols_evaluate(known, json_array_get(sizes, axis));
        if (length != 1 && symbols_evaluate(known, json_array_get(strides, axis)) != dense)
            return false;
        dense *= length;
    }
    return true;
}

static const json_t *results_of(const call *op)
{
    const json_t *outputs = member(op->node, "outputs");
    const json_t *list = member(json_array_get(outputs, 0), "as_tensors");
    return list ? list : outputs;
}

size_t result_count(const call *op)
{
    return json_array_size(results_of(op));
}

const char *result_name(const call *op, size_t index)
{
    return tensor_name(json_array_get(results_of(op), index));
}

bool result_is_read(const call *op, size_t index)
{
    return member(op->in->reads, result_name(op, index)) != NULL;
}

/* The program's own record is a check on each operator. */
static void check_shape(call *op, size_t index, th_value result)
{
    const th_shape recorded = recorded_shape(op, result_name(op, index)), got = th_shape_of(result);
    bool is_same = got.rank == recorded.rank;
    for (uint32_t axis = 0; axis < got.rank; axis++)
        is_same &= got.dims[axis] == recorded.dims[axis];
    if (!is_same)
        refuse(op, "trainhost does not have this form of it");
}

/* A functional program has no blocks under no_grad, but says which nodes came from one. */
static th_value within_its_block(const call *op, th_value result)
{
    const bool stops =
        strstr(text_of(member(op->node, "metadata"), "torch_fn"), "wrap_with_set_grad_enabled");
    return stops && th_shape_of(result).type != TH_INT64 ? th_detach(result) : result;
}

void give(call *op, size_t index, th_value result)
{
    if (index >= result_count(op))
        return;
    check_shape(op, index, result);
    result = within_its_block(op, result);
    tensor *made = op->self;
    const char *obstacle = NULL;
    if (op->is_in_place && made)
        obstacle = tensor_write(made, result);
    else
        made = tensor_new(op->in->shared, result);
    if (obstacle)
        refuse(op, "%s", obstacle);
    made->is_zero = op->is_zero;
    made->keep = op->keep;
    made->scale = op->scale;
    block_bind(op->in, result_name(op, index), made);
}

th_value give_view(call *op, size_t index, tensor *base, view how)
{
    how.shape = recorded_shape(op, result_name(op, index));
    if (!base || base->depth == MOST_VIEW_DEPTH)
        return refuse(op, "it is no view that trainhost can follow");
    tensor *made = tensor_new(op->in->shared, (th_value){0});
    block_bind(op->in, result_name(op, index), made);
    if (th_shape_count(&how.shape) == 0)
        return GIVEN;
    const th_value result = view_apply(tensor_read(base), &how);
    check_shape(op, index, result);
    made->value = within_its_block(op, result);
    made->base = base;
    made->seen_as = how;
    made->depth = base->depth + 1;
    made->version = base->version;
    return GIVEN;
}
