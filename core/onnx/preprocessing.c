#include "onnx/preprocessing.h"

#include "plugin/defaults.h"

#define NODE(type, ...) ONNX_NODE(out, type, NULL, __VA_ARGS__)

enum axis {
    ROWS = 2,
    COLUMNS = 3,
};

/* fp32 [N, C, H, W]. Sizes along it are int64 [1]. */
typedef struct images {
    const char *name;
    bool holds_bytes; /* whole numbers from 0 to 255 */
} images;

static const char *integer(onnx_graph *out, int64_t number)
{
    return onnx_vector(out, &number, 1);
}

static const char *cast(onnx_graph *out, const char *x, enum onnx_element element)
{
    return onnx_node_with(out, "Cast", "to", element, x, NULL);
}

static const char *length_of(onnx_graph *out, images x, enum axis axis)
{
    return NODE("Gather", NODE("Shape", x.name), integer(out, axis));
}

/* An item of the option `size`, which may have one for both axes. */
static int64_t size_along(const th_options *given, enum axis axis)
{
    return given->integer(given, "size", axis == COLUMNS && given->count(given, "size") > 1);
}

/* 0.5, 1.5 and on: the middles of so many pixels, which is fp32 [1]. */
static const char *middles(onnx_graph *out, const char *count)
{
    return NODE("Range", onnx_number(out, 0.5), NODE("Squeeze", count), onnx_number(out, 1));
}

/* Highest power first. */
static const char *polynomial(onnx_graph *out, const char *x, const double factors[4])
{
    const char *sum = onnx_number(out, factors[0]);
    for (int i = 1; i < 4; i++)
        sum = NODE("Add", NODE("Mul", sum, x), onnx_number(out, factors[i]));
    return sum;
}

/* A triangle, or Keys' cubic with a = -0.5, at a distance that is not negative. */
static const char *response(onnx_graph *out, const char *distance, bool is_bicubic)
{
    const char *one = onnx_number(out, 1);
    if (!is_bicubic)
        return NODE("Relu", NODE("Sub", one, distance));
    const char *near = polynomial(out, distance, (double[]){1.5, -2.5, 0, 1});
    const char *far =
        polynomial(out, NODE("Min", distance, onnx_number(out, 2)), (double[]){-0.5, 2.5, -4, 2});
    return NODE("Where", NODE("Less", distance, one), near, far);
}

/* What each old pixel gives to each new one, by Pillow's filter, which widens as the image shrinks.
 * It is [new, old] for the rows, and [old, new] for the columns. */
static const char *filter_along(onnx_graph *out, images x, enum axis axis, const char *to,
                                bool is_bicubic)
{
    const char *from = cast(out, length_of(out, x, axis), ELEMENT_FLOAT);
    to = cast(out, to, ELEMENT_FLOAT);
    const char *scale = NODE("Div", from, to), *old_axis = integer(out, axis == ROWS);
    const char *centres = NODE("Unsqueeze", NODE("Mul", middles(out, to), scale), old_axis);
    const char *places = NODE("Unsqueeze", middles(out, from), integer(out, axis != ROWS));
    const char *distances = NODE("Div", NODE("Abs", NODE("Sub", places, centres)),
                                 NODE("Max", scale, onnx_number(out, 1)));
    const char *shares = response(out, distances, is_bicubic);
    return NODE("Div", shares, NODE("ReduceSum", shares, old_axis));
}

static images multiply(onnx_graph *out, images x, enum axis axis, const char *filter)
{
    x.name = axis == ROWS ? NODE("MatMul", filter, x.name) : NODE("MatMul", x.name, filter);
    if (x.holds_bytes)
        x.name = NODE("Clip", NODE("Floor", NODE("Add", x.name, onnx_number(out, 0.5))),
                      onnx_number(out, 0), onnx_number(out, UINT8_MAX));
    return x;
}

/* ONNX's own Resize has no antialiasing in this opset, and does not round between the axes. */
static images resize(onnx_graph *out, images x, const th_options *given)
{
    const bool is_bicubic = text_equal(th_option_text(given, "interpolation"), "bicubic");
    const char *height = length_of(out, x, ROWS), *width = length_of(out, x, COLUMNS);
    const char *new_height = integer(out, size_along(given, ROWS));
    const char *new_width = integer(out, size_along(given, COLUMNS));
    if (given->count(given, "size") == 1) {
        const char *shorter = NODE("Min", height, width);
        new_height = NODE("Div", NODE("Mul", new_height, height), shorter);
        new_width = NODE("Div", NODE("Mul", new_width, width), shorter);
    }
    const char *rows = filter_along(out, x, ROWS, new_height, is_bicubic);
    const char *columns = filter_along(out, x, COLUMNS, new_width, is_bicubic);

    /* The order of the axes decides the rounding. One order gets the batch, and the other none. */
    const char *lost = NODE("Sub", width, new_width), *none = integer(out, 0);
    const char *all = integer(out, INT64_MAX);
    const char *height_is_first = NODE("Greater", NODE("Sub", height, new_height),
                                       NODE("Max", NODE("Add", lost, lost), none));
    const char *cut = NODE("Where", height_is_first, all, none);
    images tall = {NODE("Slice", x.name, none, cut), x.holds_bytes};
    images wide = {NODE("Slice", x.name, cut, all), x.holds_bytes};
    tall = multiply(out, multiply(out, tall, ROWS, rows), COLUMNS, columns);
    wide = multiply(out, multiply(out, wide, COLUMNS, columns), ROWS, rows);
    x.name = onnx_node_with(out, "Concat", "axis", 0, tall.name, wide.name);
    return x;
}

/* Padding by less than nothing crops. */
static images center_crop(onnx_graph *out, images x, const th_options *given)
{
    const char *none = integer(out, 0), *pads[9] = {none, none, [4] = none, none};
    for (enum axis axis = ROWS; axis <= COLUMNS; axis++) {
        const char *lacking =
            NODE("Sub", integer(out, size_along(given, axis)), length_of(out, x, axis));
        const char *half = NODE("Mul", cast(out, lacking, ELEMENT_FLOAT), onnx_number(out, 0.5));
        if (text_equal(th_option_text(given, "rounding"), "even"))
            half = NODE("Where", NODE("Less", lacking, none), NODE("Round", half), half);
        pads[axis] = cast(out, half, ELEMENT_INT64);
        pads[4 + axis] = NODE("Sub", lacking, pads[axis]);
    }
    buffer attributes = {0};
    onnx_integer(&attributes, "axis", 0);
    x.name = NODE("Pad", x.name, onnx_node(out, "Concat", &attributes, pads));
    return x;
}

static const char *as_floats(onnx_graph *out, images x)
{
    return x.holds_bytes ? NODE("Div", x.name, onnx_number(out, UINT8_MAX)) : x.name;
}

static const char *by_channel(onnx_graph *out, const th_options *given, const char *key)
{
    float values[3];
    const uint32_t count = MIN(given->count(given, key), 3);
    for (uint32_t i = 0; i < count; i++)
        values[i] = (float)given->real(given, key, i);
    return onnx_constant(out, &(th_shape){TH_FLOAT32, 3, {count, 1, 1}}, values);
}

static images normalize(onnx_graph *out, images x, const th_options *given)
{
    const char *centred = NODE("Sub", as_floats(out, x), by_channel(out, given, "mean"));
    return (images){NODE("Div", centred, by_channel(out, given, "std")), false};
}

typedef images transform_writer(onnx_graph *out, images x, const th_options *given);

static transform_writer *find_writer(const component *transform)
{
    const char *name = transform->plugin->name;
    return text_equal(name, RESIZE_TRANSFORM)      ? resize
           : text_equal(name, CROP_TRANSFORM)      ? center_crop
           : text_equal(name, NORMALIZE_TRANSFORM) ? normalize
                                                   : NULL;
}

th_status onnx_check_preprocessing(const components *transforms, th_error *error)
{
    bool fixes_size = false;
    for (size_t i = 0; i < transforms->count; i++) {
        const component *each = &transforms->items[i];
        transform_writer *const writer = find_writer(each);
        if (!writer)
            return th_fail(error, TH_INVALID,
                           "the transform %s cannot be written as ONNX; only " RESIZE_TRANSFORM
                           ", " CROP_TRANSFORM " and " NORMALIZE_TRANSFORM " can",
                           each->plugin->name);
        fixes_size |= writer == center_crop ||
                      (writer == resize && options_find(each->options, "size")->count > 1);
    }
    return fixes_size ? TH_OK
                      : th_fail(error, TH_INVALID,
                                "the transforms do not bring every image to one size; start them "
                                "with " RESIZE_TRANSFORM "([height, width])");
}

const char *onnx_preprocess(onnx_graph *out, const components *transforms, const onnx_port *wanted)
{
    const int64_t *dims = wanted->shape.dims;
    onnx_input(out, &(onnx_port){wanted->name,
                                 {TH_UINT8, 4, {dims[0], 0, 0, dims[1]}},
                                 {wanted->free_dims[0], "height", "width"}});
    out->layer = "transforms";
    const char *planes = onnx_transpose(out, wanted->name, (int64_t[]){0, 3, 1, 2}, 4);
    images x = {cast(out, planes, ELEMENT_FLOAT), true};
    for (size_t i = 0; i < transforms->count; i++)
        x = find_writer(&transforms->items[i])(out, x, &transforms->items[i].options->reader);
    /* It changes nothing, but tells a runtime the size. */
    return NODE("Reshape", as_floats(out, x),
                onnx_vector(out, (int64_t[]){0, dims[1], dims[2], dims[3]}, 4));
}
