#include "hlo.h"

#include "ir/shapes.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#define STAGE_TERMS 128 /* of a sum over several axes at once */

/* Appends the items, each but the last followed by `separator`. */
static void join(hlo_phrase *into, const th_shape *items, const char *separator)
{
    for (uint32_t i = 0; i < items->rank; i++) {
        const size_t used = strlen(into->text);
        snprintf(into->text + used, sizeof into->text - used, "%s%" PRId64, i ? separator : "",
                 items->dims[i]);
    }
}

static hlo_phrase ended(hlo_phrase begun, const char *first, const char *second)
{
    const size_t used = strlen(begun.text);
    snprintf(begun.text + used, sizeof begun.text - used, "%s%s>", first, second);
    return begun;
}

hlo_phrase hlo_type_text(hlo_type type)
{
    static const char *const names[] = {[HLO_F32] = "f32", [HLO_BF16] = "bf16", [HLO_BOOL] = "i1",
                                        [HLO_I32] = "i32", [HLO_I64] = "i64",   [HLO_U64] = "ui64"};
    hlo_phrase text = {"tensor<"};
    join(&text, &type.shape, "x");
    return ended(text, type.shape.rank ? "x" : "", names[type.element]);
}

hlo_phrase hlo_list(th_shape items)
{
    hlo_phrase text = {""};
    join(&text, &items, ", ");
    return text;
}

hlo_phrase hlo_array(th_shape items)
{
    hlo_phrase text = items.rank ? (hlo_phrase){"array<i64: "} : (hlo_phrase){"array<i64"};
    join(&text, &items, ", ");
    return ended(text, "", "");
}

hlo hlo_new(hlo_body *body, hlo_type type)
{
    type.shape.type = TH_FLOAT32;
    return (hlo){body, body->values++, type};
}

hlo hlo_apply(const char *name, const hlo *operands, hlo_type result, const char *format, ...)
{
    const hlo made = hlo_new(operands->body, result);
    FILE *text = made.body->text;
    fprintf(text, "%%%d = \"%s%s\"(", made.id, strchr(name, '.') ? "" : "stablehlo.", name);
    for (const hlo *each = operands; each->body; each++)
        fprintf(text, "%s%%%d", each > operands ? ", " : "", each->id);
    fputs(") ", text);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(text, format, arguments);
    va_end(arguments);
    fputs(" : (", text);
    for (const hlo *each = operands; each->body; each++)
        fprintf(text, "%s%s", each > operands ? ", " : "", hlo_type_text(each->type).text);
    fprintf(text, ") -> %s\n", hlo_type_text(result).text);
    return made;
}

/* `bytes` hold all the elements, or one that stands for all. As hex they are exact. */
static hlo constant(hlo_body *body, hlo_type type, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789ABCDEF";
    const hlo made = hlo_new(body, type);
    fprintf(body->text, "%%%d = stablehlo.constant dense<\"0x", made.id);
    for (const uint8_t *byte = bytes; size--; byte++) {
        putc(digits[*byte >> 4], body->text);
        putc(digits[*byte & 15], body->text);
    }
    fprintf(body->text, "\"> : %s\n", hlo_type_text(type).text);
    return made;
}

hlo hlo_floats(hlo_body *body, th_shape shape, const float *values)
{
    const size_t bytes = (size_t)th_shape_count(&shape) * sizeof *values;
    const bool are_alike = memcmp((const char *)values, values + 1, bytes - sizeof *values) == 0;
    return constant(body, (hlo_type){HLO_F32, shape}, values, are_alike ? sizeof *values : bytes);
}

hlo hlo_iota(hlo_body *body, hlo_type type, int axis)
{
    const hlo made = hlo_new(body, type);
    fprintf(body->text, "%%%d = stablehlo.iota dim = %d : %s\n", made.id, axis,
            hlo_type_text(type).text);
    return made;
}

hlo hlo_scalar(hlo_body *body, float value)
{
    return hlo_floats(body, SCALAR, &value);
}

hlo hlo_filled(hlo like, float value)
{
    return hlo_expand(hlo_convert(hlo_scalar(like.body, value), like.type.element),
                      like.type.shape);
}

hlo hlo_filled_bits(hlo like, uint64_t bits)
{
    return hlo_expand(constant(like.body, (hlo_type){HLO_U64, SCALAR}, &bits, sizeof bits),
                      like.type.shape);
}

hlo hlo_convert(hlo x, hlo_element element)
{
    return x.type.element == element
               ? x
               : hlo_apply("convert", OPERANDS(x), (hlo_type){element, x.type.shape}, " ");
}

static bool has_shape(hlo x, th_shape shape)
{
    shape.type = x.type.shape.type;
    return shape_equal(&x.type.shape, &shape);
}

hlo hlo_reshape(hlo x, th_shape shape)
{
    return has_shape(x, shape) ? x : hlo_apply("reshape", OPERANDS(x), hlo_shaped(x, shape), " ");
}

hlo hlo_expand(hlo x, th_shape shape)
{
    th_shape axes = {0};
    while (axes.rank < x.type.shape.rank)
        list_append(&axes, shape.rank - x.type.shape.rank + axes.rank);
    return has_shape(x, shape) ? x
                               : hlo_apply("broadcast_in_dim", OPERANDS(x), hlo_shaped(x, shape),
                                           "{broadcast_dimensions = %s}", hlo_array(axes).text);
}

hlo hlo_unary(const char *name, hlo x)
{
    return hlo_apply(name, OPERANDS(x), x.type, " ");
}

hlo hlo_binary(const char *name, hlo a, hlo b)
{
    return hlo_apply(name, OPERANDS(a, b), a.type, " ");
}

hlo hlo_compare(hlo a, const char *direction, hlo b)
{
    return hlo_apply("compare", OPERANDS(a, b), (hlo_type){HLO_BOOL, a.type.shape},
                     "{comparison_direction = #stablehlo<comparison_direction %s>}", direction);
}

hlo hlo_select(hlo condition, hlo a, hlo b)
{
    return hlo_apply("select", OPERANDS(hlo_expand(condition, a.type.shape), a, b), a.type, " ");
}

hlo hlo_transpose(hlo x, th_shape axes)
{
    th_shape shape = x.type.shape;
    for (uint32_t axis = 0; axis < axes.rank; axis++)
        shape.dims[axis] = x.type.shape.dims[axes.dims[axis]];
    return hlo_apply("transpose", OPERANDS(x), hlo_shaped(x, shape), "{permutation = %s}",
                     hlo_array(axes).text);
}

hlo hlo_slice(hlo x, int64_t axis, int64_t start, int64_t length, int64_t step)
{
    th_shape shape = x.type.shape, ends = shape, starts = {.rank = shape.rank}, steps = {0};
    while (steps.rank < shape.rank)
        list_append(&steps, steps.rank == axis ? step : 1);
    shape.dims[axis] = length;
    starts.dims[axis] = start;
    ends.dims[axis] = start + (length - 1) * step + 1;
    return hlo_apply("slice", OPERANDS(x), hlo_shaped(x, shape),
                     "{start_indices = %s, limit_indices = %s, strides = %s}",
                     hlo_array(starts).text, hlo_array(ends).text, hlo_array(steps).text);
}

hlo hlo_pad(hlo x, float value, th_shape before, th_shape after, th_shape between)
{
    th_shape shape = x.type.shape;
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] +=
            before.dims[axis] + after.dims[axis] + (shape.dims[axis] - 1) * between.dims[axis];
    return hlo_apply("pad", OPERANDS(x, hlo_scalar(x.body, value)), hlo_shaped(x, shape),
                     "{edge_padding_low = %s, edge_padding_high = %s, interior_padding = %s}",
                     hlo_array(before).text, hlo_array(after).text, hlo_array(between).text);
}

hlo hlo_scaled(hlo x, float factor)
{
    return hlo_binary("multiply", x, hlo_filled(x, factor));
}

/* `axes` has a bit for each that goes. */
static hlo reduce_at_once(hlo x, uint32_t axes, bool sums)
{
    th_shape kept = SCALAR, gone = {0};
    for (uint32_t axis = 0; axis < x.type.shape.rank; axis++)
        if (axes >> axis & 1)
            list_append(&gone, axis);
        else
            list_append(&kept, x.type.shape.dims[axis]);
    return hlo_apply("reduce", OPERANDS(x, hlo_scalar(x.body, sums ? 0 : -INFINITY)),
                     hlo_shaped(x, kept), COMBINING("%s") "{dimensions = %s}",
                     sums ? "add" : "maximum", hlo_array(gone).text);
}

/* Over several axes, XLA's CPU plugin adds thousands of values one after another, and loses digits.
 * So such a sum goes in stages from the last axis, and exact factors keep XLA from merging them. */
hlo hlo_reduce(hlo x, th_shape axes, bool sums)
{
    uint32_t wanted = 0, stage = 0;
    for (uint32_t i = 0; i < axes.rank; i++)
        wanted |= 1U << axes.dims[i];
    int64_t terms = 1;
    float factor = 1;
    for (uint32_t axis = x.type.shape.rank; axis--;) {
        if (!(wanted >> axis & 1))
            continue;
        const int64_t length = x.type.shape.dims[axis];
        if (sums && terms > 1 && length > 1 && terms * length > STAGE_TERMS) {
            x = hlo_scaled(reduce_at_once(x, stage, true), 0.5F);
            factor *= 2;
            stage = 0;
            terms = 1;
        }
        stage |= 1U << axis;
        terms *= length;
    }
    x = reduce_at_once(x, stage, sums);
    return factor > 1 ? hlo_scaled(x, factor) : x;
}

hlo hlo_all_reduce(hlo x)
{
    return hlo_apply("all_reduce", OPERANDS(x), x.type,
                     COMBINING("add") "{replica_groups = dense<> : tensor<0x0xi64>}");
}
