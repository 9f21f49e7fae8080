/* The one list of graphs on which backends are checked. */
#ifndef TESTS_BACKENDS_CASES_H
#define TESTS_BACKENDS_CASES_H

#include <stdbool.h>
#include <trainhost/plugin.h>

typedef enum values {
    VALUES_NORMAL,
    VALUES_LARGE_MEAN, /* 1000, with a deviation of 1 */
    VALUES_CORNERS,    /* an image's corners lie 100 deviations off, as padding can leave them */
    VALUES_WIDE,       /* a deviation of 6, which reaches the tails of an activation */
    VALUES_TIED,       /* small whole numbers */
    VALUES_NAN,        /* those, with NaNs among them */
    VALUES_SPECIAL,    /* and infinities too */
} values;

typedef struct pair {
    double rows, columns;
} pair;

typedef struct test_case test_case;
typedef th_value case_layers(th_scope root, th_value x, const test_case *given);
typedef bool claim_rule(const th_program *program, const th_node *node, uint32_t precision);

struct test_case {
    const char *name;

    /* Layers on an x of `dims`. Unless there are `classes`, x is a parameter, so that it gets a
     * gradient, and the result is an output whose gradient is an input. */
    case_layers *layers;
    int64_t dims[4];
    int64_t channels;
    pair kernel, stride, padding;

    int64_t groups; /* of a convolution; 0 means 1 */

    uint64_t tangle; /* the key from which layers that are chosen at random come */

    const char *freeze; /* a glob */

    /* With these, x is an input and the result goes into the host's loss. */
    int64_t classes;
    double label_smoothing;
    int64_t target_length; /* of a sample's target; 0 for a class */
    int64_t vocabulary;    /* with this x holds ids */

    /* Or an optimizer, on parameters of many sizes. */
    void (*update)(const th_update *update);
    double clip_norm;

    claim_rule *claims; /* NULL for the usual */

    uint32_t operation; /* where the layers take any of several */
    values values;
    bool no_bias;
    bool ceil_mode;
    bool may_cancel; /* any gradient may be 0 but for rounding, as a bias's before a softmax is */
    bool is_decomposed;    /* no composite is claimed */
    bool is_forward_only;  /* for a loss with no parameter before it */
    bool is_backward_only; /* its one forward node is taken out */
    bool is_small;         /* enough for finite differences, which must not cross a ReLU's corner */
};

extern const test_case cases[];
extern const size_t case_count;

#endif
