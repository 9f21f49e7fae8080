/* The state and the gradients, which the host sees as two flat arrays. On the devices each tensor
 * that a program uses is a buffer of its own, and every replica has a copy. */
#ifndef PJRT_STORED_H
#define PJRT_STORED_H

#include "devices.h"

typedef struct stored_tensor {
    struct stored_tensor *next; /* by rising `at` */
    int64_t at, count;
    th_shape shape;
    PJRT_Buffer *buffers[]; /* by replica; NULL until it is reserved */
} stored_tensor;

typedef struct flat_array {
    int64_t floats;
    stored_tensor *tensors;
    float *rest; /* what lies in no buffer; the other pages are never touched */
} flat_array;

/* It begins with `on` and the two sizes, and else zeroed. */
typedef struct stored {
    devices *on;
    flat_array state, gradients;

    /* A tensor that is being read or written in pieces. */
    stored_tensor *held;
    float *held_values;
    bool held_has_changed;
} stored;

void stored_free(stored *all);

/* The one at a program's tensor, which is added if it is new. */
th_status stored_find(stored *all, const th_tensor *tensor, stored_tensor **found, th_error *error);

/* Gives buffers to those that lack them. */
th_status stored_reserve(stored *all, th_error *error);

/* Reading is from the first replica, and writing to all. `stored_flush` comes before any other use
 * of the buffers. */
th_status stored_read(stored *all, uint32_t place, int64_t at, int64_t count, float *values,
                      th_error *error);
th_status stored_write(stored *all, uint32_t place, int64_t at, int64_t count, const float *values,
                       th_error *error);
th_status stored_flush(stored *all, th_error *error);

#endif
