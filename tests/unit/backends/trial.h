/* A case as a program with seeded operands, and running that on a backend. */
#ifndef TESTS_BACKENDS_TRIAL_H
#define TESTS_BACKENDS_TRIAL_H

#include "cases.h"
#include "graph/graph.h"

#include <setjmp.h>

#include <cmocka.h>

#define LOSS_WEIGHT 0.375 /* every program's scalar */
#define RANDOM_KEY 77
#define FIRST_SAMPLE 5

enum {
    INPUT_SAMPLES,
    INPUT_TARGETS,
    INPUT_COUNT
};

/* Of a case with classes. */
enum {
    OUTPUT_LOSS_SUM,
    OUTPUT_CORRECT,
    OUTPUT_SCORES /* in an evaluation */
};

typedef struct trial {
    const test_case *described;
    variables all;
    graph *built;
    graph *update; /* NULL, or an optimizer for its parameters, which runners compile too */
    LIST(int64_t) output_ends; /* the outputs lie one after the other in `outcome.outputs` */
    float *state, *gradients;  /* before the run */
    void *inputs[INPUT_COUNT]; /* without classes, the second is the result's gradient */
} trial;

/* `kind` is ignored for an optimizer. Each `exposed`-th temporary becomes an output; 0 for none. */
trial *trial_new(const test_case *described, uint32_t kind, int exposed, uint64_t seed);
/* An activation's case, on -3e38, 3e38 and then even steps from -12 to 12, with gradients of 1. */
trial *trial_of_activation(const char *name);
/* Gives a training trial its `update`, whose state starts as 0. */
void trial_add_update(trial *tried, void (*describe_update)(const th_update *update));
void trial_free(trial *tried);

/* Where output `index` starts; the index after the last gives their total. */
int64_t trial_output_at(const trial *tried, int64_t index);

typedef struct subject {
    const char *module; /* its path */
    const char *name;
    const char *instruction_set;
    uint32_t threads;
    uint32_t precision; /* enum th_precision */
    uint32_t devices;
} subject;

extern subject reference;

typedef struct runner {
    const th_backend *table;
    void *backend;
    void *plan, *update_plan;
    pool owner;
} runner;

/* Creates the backend and compiles the trial. Needs `runner_close` whatever it returns. */
th_status runner_open(runner *opened, const subject *which, const trial *tried, th_error *error);
void runner_close(runner *opened);

typedef struct outcome {
    float *state, *gradients, *outputs;
} outcome;

/* Runs the trial from its own state and gradients. `result` needs `outcome_free` in any case. */
th_status runner_run(const runner *on, const trial *tried, bool accumulate, outcome *result,
                     th_error *error);

/* The same from whatever the backend holds. */
th_status runner_run_on(const runner *on, const trial *tried, bool accumulate, outcome *result,
                        th_error *error);

/* All of that, which must succeed. */
outcome trial_run(const trial *tried, const subject *which, bool accumulate);
void outcome_free(outcome *result);

/* The first seed with which no ReLU's input, and no pooling's contest, is closer than `margin`:
 * there rounding would decide which way a gradient goes. */
uint64_t seed_with_margin(const test_case *described, double margin);

const test_case *case_named(const char *name);

/* Runs `test` as one cmocka test for each case that `wanted` accepts; NULL accepts all. */
int cases_run(const char *group, void (*test)(void **state), bool (*wanted)(const test_case *));

#define assert_ok(call, error)                                                                     \
    do {                                                                                           \
        if ((call) != TH_OK)                                                                       \
            fail_msg("%s", (error)->message);                                                      \
    } while (0)

#endif
