/* Shapes, and their limits. */
#ifndef IR_SHAPES_H
#define IR_SHAPES_H

#include <stdbool.h>
#include <trainhost/plugin.h>

#define MAX_DIMENSION INT32_MAX
#define MAX_TENSOR_VALUES (INT64_C(1) << 40)
#define MAX_EXACT_INTEGER (1 << 24) /* in fp32 */

bool shape_equal(const th_shape *a, const th_shape *b);

/* Holds a shape to the limits above, so that its count cannot overflow. */
th_status shape_check(const th_shape *shape, th_error *error);

/* The shape that both are broadcast to, if there is one. */
bool shape_broadcast(const th_shape *a, const th_shape *b, th_shape *both);

/* The product of the dimensions from `first` up to, but without, `end`. */
int64_t shape_span(const th_shape *shape, uint32_t first, uint32_t end);

/* Whether `scale` is [N, C, 1, 1] or [C, 1, 1], and is broadcast over the images. */
bool shape_scales_channels(const th_shape *images, const th_shape *scale);

typedef struct printed_shape {
    char text[TH_MAX_RANK * 24];
} printed_shape;

/* "[2, 3]" */
printed_shape shape_text(const th_shape *shape);

#endif
