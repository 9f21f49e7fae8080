#include "onnx/writer.h"

#include <inttypes.h>

#define IR_VERSION 8              /* that of ONNX_OPSET's release */
#define MOST_FILE_BYTES INT32_MAX /* protobuf's limit */

/* The numbers of onnx.proto's fields, a message a line, and then of its types. */
/* clang-format off */
enum {
    MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_PRODUCER_VERSION = 3, MODEL_GRAPH = 7,
        MODEL_OPSET = 8, MODEL_METADATA = 14,
    OPSET_VERSION = 2,
    ENTRY_KEY = 1, ENTRY_VALUE = 2,
    GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12,
    NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_TYPE = 4, NODE_ATTRIBUTE = 5,
    ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT = 2, ATTRIBUTE_INT = 3, ATTRIBUTE_TEXT = 4,
        ATTRIBUTE_INTS = 8, ATTRIBUTE_TYPE = 20,
    TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9,
    VALUE_NAME = 1, VALUE_TYPE = 2,
    TYPE_TENSOR = 1,
    TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2,
    SHAPE_DIMENSION = 1,
    DIMENSION_VALUE = 1, DIMENSION_NAME = 2,
};
enum { HOLDS_FLOAT = 1, HOLDS_INT = 2, HOLDS_TEXT = 3, HOLDS_INTS = 7 };
enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };
/* clang-format on */

static void put_varint(buffer *into, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_add(into, &(uint8_t){(uint8_t)(number | 0x80)}, 1);
    buffer_add(into, &(uint8_t){(uint8_t)number}, 1);
}

/* A field's key, and its number or the length of the bytes that follow. */
static void put_head(buffer *into, uint64_t field, uint64_t wire, uint64_t number)
{
    put_varint(into, field << 3 | wire);
    put_varint(into, number);
}

static void put_integer(buffer *into, uint64_t field, int64_t number)
{
    put_head(into, field, WIRE_VARINT, (uint64_t)number);
}

static void put_text(buffer *into, uint64_t field, const char *text)
{
    put_head(into, field, WIRE_BYTES, strlen(text));
    buffer_add(into, text, strlen(text));
}

/* A message whose last `later_bytes` the caller adds. It leaves `message` empty. */
static void put_message(buffer *into, uint64_t field, buffer *message, uint64_t later_bytes)
{
    size_t bytes = message->bytes;
    char *data = buffer_take(message);
    put_head(into, field, WIRE_BYTES, bytes + later_bytes);
    buffer_add(into, data, bytes);
    free(data);
}

static void put_attribute(buffer *node, const char *name, int64_t type, buffer *attribute)
{
    put_text(attribute, ATTRIBUTE_NAME, name);
    put_integer(attribute, ATTRIBUTE_TYPE, type);
    put_message(node, NODE_ATTRIBUTE, attribute, 0);
}

void onnx_integer(buffer *node, const char *name, int64_t number)
{
    buffer attribute = {0};
    put_integer(&attribute, ATTRIBUTE_INT, number);
    put_attribute(node, name, HOLDS_INT, &attribute);
}

void onnx_real(buffer *node, const char *name, double number)
{
    buffer attribute = {0};
    put_varint(&attribute, ATTRIBUTE_FLOAT << 3 | WIRE_FIXED32);
    buffer_add(&attribute, &(float){(float)number}, sizeof(float));
    put_attribute(node, name, HOLDS_FLOAT, &attribute);
}

void onnx_text(buffer *node, const char *name, const char *text)
{
    buffer attribute = {0};
    put_text(&attribute, ATTRIBUTE_TEXT, text);
    put_attribute(node, name, HOLDS_TEXT, &attribute);
}

void onnx_integers(buffer *node, const char *name, const int64_t *numbers, size_t count)
{
    buffer attribute = {0};
    for (size_t i = 0; i < count; i++)
        put_integer(&attribute, ATTRIBUTE_INTS, numbers[i]);
    put_attribute(node, name, HOLDS_INTS, &attribute);
}

/* No variable's name has a '/'. */
static const char *new_name(onnx_graph *out, const char *kind)
{
    return pool_keep(&out->names, text_format("%s/%s_%" PRId64, out->layer, kind, out->values++));
}

static void put_node(onnx_graph *out, const char *type, buffer *node, const char *const *inputs,
                     const char *output)
{
    for (; *inputs; inputs++)
        put_text(node, NODE_INPUT, *inputs);
    put_text(node, NODE_OUTPUT, output);
    put_text(node, NODE_NAME, output);
    put_text(node, NODE_TYPE, type);
    put_message(&out->fields, GRAPH_NODE, node, 0);
}

const char *onnx_node(onnx_graph *out, const char *type, buffer *attributes,
                      const char *const *inputs)
{
    const char *output = new_name(out, type);
    put_node(out, type, attributes ? attributes : &(buffer){0}, inputs, output);
    return output;
}

static int64_t element_of(const th_shape *shape)
{
    return shape->type == TH_INT64   ? ELEMENT_INT64
           : shape->type == TH_UINT8 ? ELEMENT_UINT8
                                     : ELEMENT_FLOAT;
}

/* An initializer up to its values. */
static void put_tensor_head(buffer *into, const char *name, const th_shape *shape)
{
    uint64_t bytes = (uint64_t)th_shape_bytes(shape);
    buffer tensor = {0};
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        put_integer(&tensor, TENSOR_DIMS, shape->dims[axis]);
    put_integer(&tensor, TENSOR_TYPE, element_of(shape));
    put_text(&tensor, TENSOR_NAME, name);
    put_head(&tensor, TENSOR_RAW_DATA, WIRE_BYTES, bytes);
    put_message(into, GRAPH_INITIALIZER, &tensor, bytes);
}

const char *onnx_constant(onnx_graph *out, const th_shape *shape, const void *values)
{
    const char *name = new_name(out, "constant");
    put_tensor_head(&out->fields, name, shape);
    buffer_add(&out->fields, values, (size_t)th_shape_bytes(shape));
    return name;
}

const char *onnx_vector(onnx_graph *out, const int64_t *values, int64_t count)
{
    return onnx_constant(out, &(th_shape){TH_INT64, 1, {count}}, values);
}

const char *onnx_number(onnx_graph *out, double real)
{
    return onnx_constant(out, &(th_shape){TH_FLOAT32, 0, {0}}, &(float){(float)real});
}

const char *onnx_node_with(onnx_graph *out, const char *type, const char *name, int64_t number,
                           const char *a, const char *b)
{
    buffer attributes = {0};
    onnx_integer(&attributes, name, number);
    return ONNX_NODE(out, type, &attributes, a, b);
}

const char *onnx_transpose(onnx_graph *out, const char *x, const int64_t *order, size_t rank)
{
    buffer attributes = {0};
    onnx_integers(&attributes, "perm", order, rank);
    return ONNX_NODE(out, "Transpose", &attributes, x);
}

const char *onnx_variable(onnx_graph *out, const variable *stored)
{
    bool taken = false;
    for (size_t i = 0; i < out->ports.count; i++)
        taken |= text_equal(stored->name, out->ports.items[i]);
    const char *name = taken ? new_name(out, stored->name) : stored->name;
    *list_add(&out->weights) = (onnx_weight){name, stored};
    return name;
}

static void declare(onnx_graph *out, uint64_t field, const onnx_port *port)
{
    const th_shape *shape = &port->shape;
    buffer dimensions = {0}, tensor = {0}, type = {0}, declared = {0};
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        buffer dimension = {0};
        if (port->free_dims[axis])
            put_text(&dimension, DIMENSION_NAME, port->free_dims[axis]);
        else
            put_integer(&dimension, DIMENSION_VALUE, shape->dims[axis]);
        put_message(&dimensions, SHAPE_DIMENSION, &dimension, 0);
    }
    put_integer(&tensor, TENSOR_TYPE_ELEMENT, element_of(shape));
    put_message(&tensor, TENSOR_TYPE_SHAPE, &dimensions, 0);
    put_message(&type, TYPE_TENSOR, &tensor, 0);
    put_text(&declared, VALUE_NAME, port->name);
    put_message(&declared, VALUE_TYPE, &type, 0);
    put_message(&out->fields, field, &declared, 0);
}

void onnx_input(onnx_graph *out, const onnx_port *port)
{
    declare(out, GRAPH_INPUT, port);
}

void onnx_output(onnx_graph *out, const onnx_port *port, const char *result)
{
    put_node(out, "Identity", &(buffer){0}, (const char *const[]){result, NULL}, port->name);
    declare(out, GRAPH_OUTPUT, port);
}

void onnx_free(onnx_graph *out)
{
    free(out->fields.data);
    free(out->weights.items);
    text_list_free(&out->ports);
    pool_free(&out->names);
    *out = (onnx_graph){0};
}

/* All that stands before the weights, which end the graph and so the file. */
static buffer model_head(const onnx_graph *out, const json_t *metadata, uint64_t weight_bytes)
{
    buffer model = {0}, part = {0};
    put_integer(&model, MODEL_IR_VERSION, IR_VERSION);
    put_text(&model, MODEL_PRODUCER, "trainhost");
    put_text(&model, MODEL_PRODUCER_VERSION, TRAINHOST_VERSION);
    put_integer(&part, OPSET_VERSION, ONNX_OPSET);
    put_message(&model, MODEL_OPSET, &part, 0);
    const char *key;
    const json_t *text;
    json_object_foreach ((json_t *)metadata, key, text) {
        put_text(&part, ENTRY_KEY, key);
        put_text(&part, ENTRY_VALUE, json_string_value(text));
        put_message(&model, MODEL_METADATA, &part, 0);
    }
    put_text(&part, GRAPH_NAME, json_member_text(metadata, "model"));
    buffer_add(&part, out->fields.data, out->fields.bytes);
    put_message(&model, MODEL_GRAPH, &part, weight_bytes);
    return model;
}

static uint64_t bytes_of_weights(const onnx_graph *out)
{
    buffer heads = {0};
    uint64_t bytes = 0;
    for (size_t i = 0; i < out->weights.count; i++) {
        const onnx_weight *each = &out->weights.items[i];
        put_tensor_head(&heads, each->name, &each->stored->shape);
        bytes += (uint64_t)th_shape_bytes(&each->stored->shape);
    }
    free(heads.data);
    return bytes + heads.bytes;
}

static void append(blob *file, const void *data, uint64_t bytes)
{
    memcpy(file->data + file->object.bytes, data, bytes);
    file->object.bytes += bytes;
}

static th_status append_weight(blob *file, const onnx_weight *weight, weights *stored,
                               th_error *error)
{
    const th_shape *shape = &weight->stored->shape;
    void *values; /* in the file they are not aligned */
    TH_TRY(memory_large((uint64_t)th_shape_bytes(shape), "the weights", &values, error));
    const char *name = weight->stored->name;
    const int64_t count = th_shape_count(shape);
    th_status status = weights_read(stored, json_object_get(stored->file.entries, name), 0, count,
                                    TH_FLOAT32, values, error);
    if (status == TH_OK && !weight->stored->may_be_infinite && !floats_are_finite(values, count))
        status = th_fail(error, TH_DAMAGED, "%s: %s holds a NaN or an infinity", stored->url, name);
    buffer head = {0};
    put_tensor_head(&head, weight->name, shape);
    append(file, head.data, head.bytes);
    append(file, values, (uint64_t)th_shape_bytes(shape));
    free(head.data);
    free(values);
    return status;
}

th_status onnx_finish(const onnx_graph *out, weights *stored, const json_t *metadata, blob *file,
                      th_error *error)
{
    *file = (blob){0};
    uint64_t weight_bytes = bytes_of_weights(out);
    buffer head = model_head(out, metadata, weight_bytes);
    uint64_t bytes = head.bytes + weight_bytes;
    th_status status =
        bytes > MOST_FILE_BYTES
            ? th_fail(
                  error, TH_FAILED,
                  "the model takes %s in fp32, and an ONNX file holds less than 2 GiB; serve %s "
                  "itself, which PyTorch loads",
                  text_bytes(bytes).text, stored->url)
            : memory_large(bytes, "the ONNX file", (void **)&file->data, error);
    if (status == TH_OK)
        append(file, head.data, head.bytes);
    free(head.data);
    if (status == TH_OK)
        status = weights_hold(stored, error);
    for (size_t i = 0; i < out->weights.count && status == TH_OK; i++)
        status = append_weight(file, &out->weights.items[i], stored, error);
    return status;
}
