/* One node of an exported program, as an operator's function sees it. After a failure all of this
 * goes on harmlessly, so such a function needs no checks. */
#ifndef TORCH_CALL_H
#define TORCH_CALL_H

#include "aliases.h"
#include "symbols.h"

#include <math.h>
#include <string.h>

/* What a program's nodes share. */
typedef struct interpreter {
    th_graph *graph;
    symbols sizes;
    tensor *tensors;
    bool turns_training_on; /* since the file was exported in evaluation mode */
    bool has_failed;
} interpreter;

/* A graph, or one inside it. */
typedef struct block {
    interpreter *shared;
    const json_t *graph;
    json_t *numbers; /* a tensor's name to its index in `named` */
    json_t *reads;   /* a tensor's name to how often it is read */
    tensor **named;
    size_t named_count;
} block;

typedef struct call {
    block *in;
    th_graph *graph;
    const json_t *node;
    char name[64];        /* the operator's, without the '_' of one in place */
    const char *overload; /* "Tensor", "default" ... */
    bool is_in_place;
    tensor *self;       /* the first argument, if that is a tensor */
    th_value x;         /* its value, or that of a number there */
    th_shape from;      /* x's */
    th_shape shape;     /* the first result's, as recorded */
    int64_t dtype;      /* likewise */
    double keep, scale; /* for the result, as in `tensor` */
    bool is_zero;
} call;

/* Refuses the model, naming the operator and its module. Returns a value to go on with. */
TH_PRINTF(2, 3) th_value refuse(call *op, const char *format, ...);

/* "layer1.0.conv1", or "the model itself". */
void node_module(const json_t *node, char *path, size_t bytes);

/* Sets the call's `name`, `overload` and `is_in_place` from its node. */
void call_name(call *op);

static inline bool is_named(const call *op, const char *name)
{
    return strcmp(op->name, name) == 0;
}

/* Tensors, by the names that the program gives them. */

tensor *tensor_new(interpreter *shared, th_value value);
void block_bind(block *in, const char *name, tensor *bound);
tensor *block_find(const block *in, const char *name);

/* The name in {"as_tensor": {"name": ...}} or {"name": ...}; else "". */
const char *tensor_name(const json_t *argument);

/* As the program records it. */
th_shape recorded_shape(call *op, const char *name);
int64_t recorded_dtype(const call *op, const char *name);
bool recorded_is_contiguous(const call *op, const char *name);

/* Arguments, by their names in the operator's schema. The program leaves out defaults. */

/* NULL where it is absent or None. */
const json_t *argument(const json_t *node, const char *name);

double number(call *op, const char *name, double fallback);
int64_t integer(call *op, const char *name, int64_t fallback);
bool flag(call *op, const char *name, bool fallback);
const char *text(const call *op, const char *name, const char *fallback);

/* An axis of a tensor of that rank, counted from the first. */
int64_t axis_among(call *op, int64_t given, uint32_t rank);

static inline int64_t axis_of(call *op, const char *name, int64_t fallback)
{
    return axis_among(op, integer(op, name, fallback), op->from.rank);
}

#define MOST_NUMBERS (2 * TH_MAX_RANK)

typedef struct numbers {
    uint32_t count;
    double items[MOST_NUMBERS];
} numbers;

/* One number counts as a list of one. */
numbers number_list(call *op, const char *name);

/* Item `index` of a list in which one stands for all. */
int64_t list_item(call *op, const char *name, uint32_t index, int64_t fallback);

/* A tensor or a number; zeroed where it is absent. */
th_value optional(call *op, const char *name);
th_value operand(call *op, const char *name);

size_t list_length(const call *op, const char *name);
/* NULL for None. */
tensor *list_tensor(call *op, const char *name, size_t index);

/* Results. An operator's function returns the first, unless it gives all with these. */

#define GIVEN ((th_value){0})

size_t result_count(const call *op);
const char *result_name(const call *op, size_t index);
bool result_is_read(const call *op, size_t index);
void give(call *op, size_t index, th_value result);
/* The view's shape is the recorded one. */
th_value give_view(call *op, size_t index, tensor *base, view how);

#endif
