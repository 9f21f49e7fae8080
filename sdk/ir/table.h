/* The one table of operations, which the host, the backends, the profiler and the export read. Its
 * rows stand in operations/, by family, each beside its functions.
 *
 * A primitive is a row without `decompose`, and every backend must have it. A composite is defined
 * by its decomposition, which the host differentiates. One that also has a `backward` may be
 * claimed by a backend, which then has its backward operations too. */
#ifndef IR_TABLE_H
#define IR_TABLE_H

#include "shapes.h"

/* Operations and attributes from this number on are not for plugins. */
#define FIRST_DERIVED 1000

enum operation_flag {
    FOR_OPTIMIZERS = 1,  /* as well as for models */
    DROPS_IF_SAME = 2,   /* it does nothing where its result has its input's shape */
    MAY_BE_CLAIMED = 4,  /* although it has no `backward` */
    HAS_PUBLIC_PAIR = 8, /* a plugin may read its second output */
};

/* The operands of a backward operation, in terms of the forward one. 0 ends a list. */
enum operand_name {
    DY = 1,
    IN0 = 10,
    IN1,
    IN2,
    IN3,
    IN4,
    OUT0 = 20,
    OUT1,
    OUT2
};

typedef struct backward_step {
    uint32_t operation;
    uint8_t inputs[TH_MAX_OPERANDS + 1];    /* enum operand_name */
    uint8_t gradients[TH_MAX_OPERANDS + 1]; /* the forward inputs whose gradients it gives */
} backward_step;

enum attribute_kind {
    REAL,
    WHOLE,
    AXIS, /* of the first input */
    WHOLE_LIST,
    AXIS_LIST,
};

typedef struct attribute_rule {
    int64_t key;
    const char *name;
    enum attribute_kind kind;
    double fallback, lowest, highest;
} attribute_rule;

/* A node while it is decomposed or differentiated, which may add to its graph. */
typedef struct application application;
struct application {
    th_graph *graph;
    const th_node *node;
    th_value in[TH_MAX_OPERANDS]; /* zeroed where absent */
    th_shape shapes[TH_MAX_OPERANDS];
    th_value out;   /* for a gradient */
    th_shape shape; /* of the result, where the row has `infer` */
    int64_t samples;
    th_value *second; /* for a decomposition's second output */
    /* Gives a buffer its next value, which later nodes see. */
    void (*assign)(th_value buffer, th_value next);
};

/* A node with dense operands in the host's memory. */
typedef struct plain_call {
    const th_program *program;
    const th_node *node;
    const float *in[TH_MAX_OPERANDS];
    float *out;
} plain_call;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): rows read best in this order */
typedef struct operation {
    uint32_t code;
    const char *name;
    /* A letter for each input: x floats, n any numbers, which it gets as floats, b a buffer, i ids,
     * t anything. The last `optional_inputs` may be left out. */
    const char *inputs;
    uint32_t optional_inputs;
    uint32_t further_outputs;
    uint32_t flags;                                      /* enum operation_flag */
    const attribute_rule *attributes[TH_MAX_ATTRIBUTES]; /* ends with NULL */

    /* Checks the inputs' shapes and gives the outputs'. A composite needs it only for that check,
     * or to be claimed. */
    th_status (*infer)(const th_node *node, const th_shape *in, th_shape *out, th_error *error);

    th_value (*decompose)(const application *op);
    /* For a primitive that backends have in some forms only: `decompose` brings it into one. */
    bool (*is_plain)(const application *op);

    /* The gradient of one input, or of what that was broadcast to; zeroed for none. */
    th_value (*gradient)(const application *op, th_value dy, int input);
    backward_step backward[2]; /* in its place */

    /* The definition of a primitive, for folding constants and for the reference backend. An
     * element-wise one has the first, which gets 0 for an operand that it lacks. */
    float (*element)(float a, float b, float c);
    void (*evaluate)(const plain_call *op);

    double (*flops)(const th_program *program, const th_node *node); /* of its products */
} operation;

/* The row, or NULL. */
const operation *operation_find(uint32_t code);

/* The row's rule for that key, or NULL. */
const attribute_rule *operation_rule(const operation *row, int64_t key);

static inline bool operation_may_be_claimed(const operation *row)
{
    return row->backward[0].operation || (row->flags & MAY_BE_CLAIMED);
}

static inline bool operation_has_definition(const operation *row)
{
    return row->element || row->evaluate;
}

/* By that definition. */
void operation_evaluate(const plain_call *op);

static inline int64_t node_integer(const th_node *node, int64_t key)
{
    return (int64_t)th_node_attribute(node, key);
}

/* The items of a list attribute, as the dimensions of a shape. */
th_shape node_list(const th_node *node, int64_t key);

static inline const th_shape *node_input_shape(const th_program *of, const th_node *node, int input)
{
    return &of->tensors[node->inputs[input]].shape;
}

static inline const th_shape *node_output_shape(const th_program *of, const th_node *node)
{
    return &of->tensors[node->outputs[0]].shape;
}

#endif
