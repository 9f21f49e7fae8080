/* The stored tensors of a run, and their places in the state and the gradients. The layout depends
 * on the model and the optimizer alone. */
#ifndef CORE_GRAPH_VARIABLES_H
#define CORE_GRAPH_VARIABLES_H

#include "base/text.h"

/* Roles beside those of enum th_role. */
#define ROLE_OPTIMIZER_STATE 100
#define ROLE_TIED 101 /* a further name of another variable, whose place it shares */

#define NO_GRADIENT (-1)

typedef struct variable {
    char *name;
    uint32_t role;
    bool frozen;
    bool is_statistic;  /* a buffer that a batch norm changes, and the ranks average */
    bool in_head;       /* of the last layer, whose first dimension counts the scores */
    bool is_shared;     /* in the head, and also read before it, as a tied embedding is */
    bool in_base;       /* under LoRA: it never changes, so checkpoints leave it out */
    bool is_adapter;    /* one of LoRA's two matrices */
    bool is_transposed; /* an adapted weight that is stored [in, out] */
    int64_t adapter;    /* the index of its A, which its B follows; 0 unless it is adapted */
    th_shape shape;
    th_initializer initializer;
    const void *first_values; /* in place of that, or NULL */
    bool may_be_infinite;     /* as it is at first; a mask, say */
    int64_t tied_to;          /* the index, for ROLE_TIED */
    int64_t at;               /* in the state; a counter's index */
    int64_t gradient_at;      /* NO_GRADIENT unless it is trained */
    size_t group;             /* that updates it, from 1; 0 for the rest */
    size_t clip_group;        /* the same, where that clips its own gradients; else 0 */
    bool is_averaged;         /* so `at` has its average, and training has it at `training_at` */
    bool is_unaveraged; /* the optimizer's state that stores another variable's `training_at` */
    int64_t training_at;
} variable;

/* Zeroed, it is empty. */
typedef struct variables {
    LIST(variable) list; /* in the order of declaration, the optimizer's last */
    int64_t state_floats;
    int64_t gradient_floats;
    int64_t counters;
    double lora_scale;   /* 0 without LoRA */
    int64_t base_floats; /* of the state */
    bool model_is_known; /* so a later description must not add to it */
} variables;

static inline bool variable_is_optimizers(const variable *stored)
{
    return stored->role == ROLE_OPTIMIZER_STATE;
}

/* Where a program of this kind has it in the state. */
static inline int64_t variable_place(const variable *stored, uint32_t kind)
{
    return stored->is_averaged && kind != TH_PROGRAM_EVALUATE ? stored->training_at : stored->at;
}

/* The index, or -1. */
int64_t variables_find(const variables *all, const char *name);

/* Returns the index. */
int64_t variables_add(variables *all, const char *name, uint32_t role, const th_shape *shape,
                      const th_initializer *initializer);

/* Adds a further name for the variable at that index. */
void variables_tie(variables *all, const char *name, int64_t existing);

/* Gives a parameter its place in the gradients, unless it has one. */
void variables_train(variables *all, variable *parameter);

uint64_t variables_largest_bytes(const variables *all);

/* Some of its values, to read or write them apart from the rest. */
variable variable_piece(const variable *whole, int64_t first, int64_t count);

void variables_free(variables *all);

/* Whether any of the globs matches the name; NULL holds none. */
bool variables_match(const text_list *globs, const char *name);

/* Fills in a variable's first values: those it was given, or a function of the seed and its name.
 */
void variable_initialize(const variable *fresh, uint64_t seed, void *values);

/* The same values, on up to so many threads. */
void variable_initialize_on(int threads, const variable *fresh, uint64_t seed, void *values);

#endif
