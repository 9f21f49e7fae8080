/* A model's program as steps over values, grouped into stages.
 *
 * Most steps treat each sample alone. Neighbours of that kind form a stage, which takes a few
 * samples at a time through all its steps; what is used only inside a stage then lives in a small
 * buffer of the thread's, and stays in its cache. That is how operations fuse, whichever they are.
 * A step that needs the whole batch, such as finishing a batch norm's statistics, ends that; such
 * steps share a stage where none needs another's result, and their tasks then run side by side.
 *
 *     lower.c, operations/    nodes -> steps and values
 *     schedule.c              steps -> stages
 *     placement.c             values -> memory
 *     execute.c               runs the stages
 */
#ifndef CPU_PLAN_H
#define CPU_PLAN_H

#include "../machine.h"

#include <stdatomic.h>

/* Values and steps are numbered from 1, and 0 is none. */
typedef int32_t value_id;
typedef int32_t step_id;

typedef struct value {
    int64_t place, at; /* as in th_tensor; placement sets a temporary's `at` */
    int64_t floats;    /* of one part, if it has parts */
    int64_t parts;     /* see WRITE_PART */
    bool is_local;     /* `at` counts from the thread's buffer */
    const float *constant;
    float scalar; /* holds a TH_PLACE_SCALAR during a run */
} value;

typedef enum use {
    UNUSED,
    READ,
    READ_SLICE, /* of a value that is [samples, ...]: the samples at hand */
    WRITE,
    WRITE_SLICE,
    WRITE_PART, /* each task has its own part, a sum over its samples; a later step adds them up */
    SCRATCH,    /* the thread's own, while the step runs */
} use;

typedef struct operand {
    use use;
    value_id value;
} operand;

#define MAX_STEP_OPERANDS 10

typedef struct frame frame;

typedef struct step {
    void (*run)(const frame *at);
    operand operands[MAX_STEP_OPERANDS];

    int64_t samples;       /* of a step that treats each sample alone; else 0 */
    int64_t grain;         /* the fewest samples at a time with which it is efficient */
    bool is_cheap;         /* running it again costs less than fetching its result from memory */
    int64_t spared_floats; /* of what such a step reads in slices: skipped, or too few to count */
    int64_t tasks;         /* of any other step: its independent pieces; 0 means one */

    const th_node *owner; /* for the profile; set by `builder_emit` */
    const char *method;   /* likewise, or NULL */

    /* For `run`, as it needs them. */
    const th_node *node;
    extent extent;
    window window;
    recurrence recurrence;
    bool relu;
    bool is_soft; /* a loss's targets */
    const void *detail;
} step;

/* What one call of a step works on. */
struct frame {
    const th_host *host;
    const th_run *run;
    const step *step;
    const kernels *kernels;
    const value *values;
    float *operands[MAX_STEP_OPERANDS]; /* NULL where unused */
    span samples;
    int64_t task;
    int thread;
    bool is_first;       /* of the task's calls: its parts hold nothing yet */
    atomic_bool *failed; /* set where oneDNN fails */
};

typedef struct stage {
    span steps;
    int64_t tasks;
    int64_t chunk;        /* the most samples at a time */
    int64_t local_floats; /* of each thread's buffer */
    int64_t local_at;     /* where the first of those starts in the work space */
    int64_t final_from;   /* th_run.gradients_ready, after this stage */
} stage;

/* Memory that steps point to. */
typedef struct detail {
    struct detail *next;
    max_align_t bytes[];
} detail;

typedef struct plan {
    const th_program *program;
    value *values;
    step *steps;
    stage *stages;
    detail *details;
    int32_t value_count, step_count, stage_count;
    int64_t work_floats;
    bool out_of_memory; /* the calls that add something then return 0 or NULL */
} plan;

/* th_backend.claims */
bool plan_claims(const th_program *program, const th_node *node, uint32_t precision);

/* Fills a zeroed plan, which needs `plan_release` even after a failure. */
th_status plan_compile(plan *made, const machine *on, const th_program *program, th_error *error);
th_status plan_run(plan *compiled, const machine *on, const th_run *run, th_error *error);
void plan_release(plan *compiled);

/* These move the values or the steps. */
value_id plan_add_value(plan *made, value added);
step_id plan_add_step(plan *made, const step *added);

/* Zeroed, and freed with the plan. */
void *plan_add_detail(plan *made, size_t bytes);

/* The passes of `plan_compile`, in order. */
th_status plan_lower(plan *made, const machine *on, th_error *error);
th_status plan_schedule(plan *made, const machine *on, th_error *error);
th_status plan_place(plan *made, const machine *on, th_error *error);

static inline bool operand_is_written(operand used)
{
    return used.value && used.use >= WRITE;
}

static inline bool operand_is_sliced(operand used)
{
    return used.value && (used.use == READ_SLICE || used.use == WRITE_SLICE);
}

/* What one sample has of a value that the step takes in slices. */
static inline int64_t step_sample_floats(const step *user, const value *sliced)
{
    return sliced->floats / larger(user->samples, 1);
}

static inline const value *frame_value(const frame *at, int index)
{
    return &at->values[at->step->operands[index].value];
}

/* Whether the step must add to what operand `index` holds. */
static inline bool frame_adds_to(const frame *at, int index)
{
    return at->run->accumulate && frame_value(at, index)->place == TH_PLACE_GRADIENT;
}

/* The floats at hand of a sliced operand. */
static inline int64_t frame_floats(const frame *at, int index)
{
    return step_sample_floats(at->step, frame_value(at, index)) * span_length(at->samples);
}

/* A sliced operand from the n-th sample at hand on. */
static inline float *frame_sample(const frame *at, int index, int64_t n)
{
    return at->operands[index] + step_sample_floats(at->step, frame_value(at, index)) * n;
}

/* Sets element `element` of an operand that may be absent, or a gradient being accumulated. */
static inline void frame_put(const frame *at, int index, int64_t element, double result)
{
    float *to = at->operands[index];
    if (to)
        to[element] = (float)result + (frame_adds_to(at, index) ? to[element] : 0);
}

/* The task's part of an operand that holds doubles, zeroed for its first call. */
double *frame_sums(const frame *at, int index);

/* Adds up the parts of such an operand, in the first; so its use is WRITE. */
const double *frame_totals(const frame *at, int index);

#endif
