/* A program's tensors as values of our graph, which never change. A write in place makes a new
 * value, and the tensors that are views of the same memory follow it. */
#ifndef TORCH_ALIASES_H
#define TORCH_ALIASES_H

#include <stdbool.h>
#include <trainhost/plugin.h>

enum view_kind {
    VIEW_RESHAPE,
    VIEW_DETACH,
    VIEW_PERMUTE,
    VIEW_SLICE, /* and then a reshape, which may drop the axis */
    VIEW_EXPAND,
    VIEW_WINDOWS, /* which overlap; it cannot follow a write */
};

typedef struct view {
    enum view_kind kind;
    th_shape shape;
    int64_t axis, start, step, length;
    int64_t order[TH_MAX_RANK];
} view;

typedef struct tensor tensor;
struct tensor {
    tensor *next;   /* of all, to free them */
    th_value value; /* zeroed for a counter, and for one without elements */
    tensor *base;   /* that it is a view of, or NULL */
    view seen_as;
    int depth;               /* of views */
    int64_t version;         /* the writes to its memory that `value` has seen */
    const char *stored_name; /* of a parameter or a buffer */
    bool is_counter, is_zero;

    /* Of random zeros and ones: the probability of a one, and what they were since multiplied by.
     */
    double keep, scale;
};

th_value view_apply(th_value x, const view *how);

/* `whole`, with `part` in place of what a slice sees of it. */
th_value view_replace_slice(th_value whole, const view *how, th_value part);

th_value tensor_read(tensor *read);

/* Returns what stands in the way, or NULL. */
const char *tensor_write(tensor *written, th_value next);

#endif
