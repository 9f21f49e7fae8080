/* What a node of a model's program does, in words and in arithmetic. */
#ifndef CORE_PROFILE_WORK_H
#define CORE_PROFILE_WORK_H

#include "base/text.h"

/* "64x3x32x32 64x3x7x7 -> 64x64x16x16": its first two inputs, and its first output. */
phrase work_shapes(const th_program *of, const th_node *node);

/* The multiplications and additions of its products as they are defined, padding included, however
 * a backend gets the result. 0 for a node without a product. */
double work_flops(const th_program *of, const th_node *node);

#endif
