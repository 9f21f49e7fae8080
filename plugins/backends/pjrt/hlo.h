/* Writing StableHLO as text, in MLIR's generic form. Each function adds operations to the body of a
 * function, and returns their result. */
#ifndef PJRT_HLO_H
#define PJRT_HLO_H

#include <stdbool.h>
#include <stdio.h>
#include <trainhost/plugin.h>

typedef enum hlo_element {
    HLO_F32,
    HLO_BF16,
    HLO_BOOL,
    HLO_I32,
    HLO_I64,
    HLO_U64
} hlo_element;

typedef struct hlo_type {
    hlo_element element;
    th_shape shape; /* whose own type counts for nothing */
} hlo_type;

typedef struct hlo_body {
    FILE *text;
    int32_t values;
} hlo_body;

/* Zeroed, it is none. */
typedef struct hlo {
    hlo_body *body;
    int32_t id;
    hlo_type type;
} hlo;

typedef struct hlo_phrase {
    char text[32 + TH_MAX_RANK * 24];
} hlo_phrase;

#define SHAPE(...) ((th_shape){TH_FLOAT32, TH_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR ((th_shape){.type = TH_FLOAT32})
#define OPERANDS(...) ((const hlo[]){__VA_ARGS__, {0}})

/* Parts of a format: a region that makes %c of the floats %a and %b; one that is a single
 * operation; and that as an operation's only region. */
#define REGION(statements, result)                                                                 \
    "{^entry(%%a: tensor<f32>, %%b: tensor<f32>): " statements " stablehlo.return %%c : " result "}"
#define COMBINER(name) REGION("%%c = stablehlo." name " %%a, %%b : tensor<f32>", "tensor<f32>")
#define COMBINING(name) "(" COMBINER(name) ") "

/* "tensor<2x3xf32>" */
hlo_phrase hlo_type_text(hlo_type type);

/* "2, 3" and "array<i64: 2, 3>", from a list that is held as a shape's dimensions. */
hlo_phrase hlo_list(th_shape items);
hlo_phrase hlo_array(th_shape items);

static inline void list_append(th_shape *items, int64_t item)
{
    items->dims[items->rank++] = item;
}

static inline hlo_type hlo_shaped(hlo like, th_shape shape)
{
    return (hlo_type){like.type.element, shape};
}

/* A name for a value that the caller defines. */
hlo hlo_new(hlo_body *body, hlo_type type);

/* An operation of at least one operand, whose name is StableHLO's unless it has a dot. `format`
 * gives its regions and attributes. */
hlo hlo_apply(const char *name, const hlo *operands, hlo_type result, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

hlo hlo_floats(hlo_body *body, th_shape shape, const float *values);
hlo hlo_iota(hlo_body *body, hlo_type type, int axis);

/* Of rank 0; and in the shape and the element type of `like`. */
hlo hlo_scalar(hlo_body *body, float value);
hlo hlo_filled(hlo like, float value);
hlo hlo_filled_bits(hlo like, uint64_t bits);

/* These do nothing where `x` is already as asked. Broadcasting is NumPy's. */
hlo hlo_convert(hlo x, hlo_element element);
hlo hlo_reshape(hlo x, th_shape shape);
hlo hlo_expand(hlo x, th_shape shape);

/* Operands have one shape, but for a condition, which is broadcast. */
hlo hlo_unary(const char *name, hlo x);
hlo hlo_binary(const char *name, hlo a, hlo b);
hlo hlo_compare(hlo a, const char *direction, hlo b);
hlo hlo_select(hlo condition, hlo a, hlo b);

hlo hlo_scaled(hlo x, float factor);
hlo hlo_transpose(hlo x, th_shape axes);
hlo hlo_slice(hlo x, int64_t axis, int64_t start, int64_t length, int64_t step);

/* Each list has an item for every axis. A negative padding cuts. */
hlo hlo_pad(hlo x, float value, th_shape before, th_shape after, th_shape between);

/* The sum or else the maximum over these axes, which go. */
hlo hlo_reduce(hlo x, th_shape axes, bool sums);

/* The sum over the replicas. */
hlo hlo_all_reduce(hlo x);

#endif
