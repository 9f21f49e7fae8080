/* A program as a list of steps for two streams, over values that have their places in the arena. */
#ifndef CUDA_PLAN_H
#define CUDA_PLAN_H

#include "arena.h"
#include "device.h"
#include "ir/nodes.h"

#define LIST_OF(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        int32_t count, capacity;                                                                   \
    }

typedef struct value {
    enum area area;
    int64_t offset, bytes;
    /* A gradient is computed in the work space only where the run accumulates, and else in this
     * value of the gradients. 0 for any other. */
    int32_t home;

    bool is_shared; /* by several tensors that have readers */

    /* A table has either. The plan owns the first, and the program the second. */
    void *contents;
    const float *constant;

    /* Of an input. With `words` it holds a word_link for each of the input's ids, and `contents`
     * an int32 for each word, -1 between runs. */
    int64_t input, words;
    bool is_scalar; /* `input` counts among the run's scalars */
} value;

#define RUN_VALUES (-1)  /* as an input's number: the run_values */
#define IMAGE_BYTES (-2) /* and the plan's `image_bytes` */

#define BYTE_TABLE_BYTES ((int64_t)sizeof(float) * TH_BYTE_CHANNELS * BYTE_VALUES)

/* Sends an output, which starts at float `first` of `from`, to the host. */
typedef struct download {
    view from;
    int64_t first;
    const th_tensor *output;
    int64_t pinned_offset;
} download;

typedef struct step {
    const method *how; /* NULL for a download */
    void *arguments;
    const th_node *node;
    int64_t gradients_ready; /* what to report after it, or -1 */

    /* A step on the side stream starts after all before it, and ends before step `joined_at`. */
    bool is_aside;
    int32_t joined_at;
    int32_t awaits;   /* of a main step: the step aside that must have ended, or -1 */
    cudaEvent_t done; /* of one aside */

    /* Of the stretch that starts here: by landing, and by whether the run accumulates and reports.
     */
    cudaGraphExec_t graphs[LANDINGS][2][2];
} step;

typedef struct plan {
    struct plan *next;
    const th_program *program;
    LIST_OF(value) values; /* the first stands for none */
    LIST_OF(step) steps;
    /* Where the first input may come as bytes: its value, and room for th_run.byte_values and then
     * the bytes. Else 0. */
    int32_t images, image_bytes;
    extent image_size;
    int32_t preparations; /* the first steps, which read only the state */
    cudaEvent_t *marks;   /* around the steps; made by the first run that is timed */
    bool has_run;
} plan;

/* NULL beyond the last. */
static inline view *step_view(const step *one, size_t index)
{
    if (!one->how)
        return index ? NULL : one->arguments;
    for (const view_run *run = one->how->views; run < one->how->views + VIEW_RUNS; run++) {
        if (index < run->count)
            return (view *)((char *)one->arguments + run->offset) + index;
        index -= run->count;
    }
    return NULL;
}

/* Fills a plan that has only its program. */
th_status plan_build(plan *made, device *gpu, th_error *error);

/* Makes one step of a small batch norm's two or three. */
th_status plan_merge(plan *made, th_error *error);

/* Decides where the main stream waits for the side stream. */
th_status plan_join_streams(plan *made, th_error *error);

/* Gives the values their offsets, and raises the arena's sizes. */
th_status plan_place(plan *made, arena *memory, th_error *error);

/* Starts the run's inputs on their way, and points the arena's area of inputs at them. */
th_status plan_upload(const plan *running, arena *memory, const landing *into, const pass *now,
                      th_error *error);

/* Queues the steps from `first` up to `end` on their streams. The main stream ends last. */
th_status plan_queue(plan *running, const arena *memory, span steps, const pass *now,
                     th_error *error);

/* The same for one step, on the pass's stream. */
th_status plan_queue_step(const plan *running, const arena *memory, const step *next,
                          const pass *now, th_error *error);

/* Waits only if there are outputs, or the run is timed. */
th_status plan_run(plan *running, arena *memory, const device *gpu, const th_run *run,
                   th_error *error);

/* For when the work space moves: they hold its addresses. */
void plan_drop_graphs(plan *recorded);

void plan_free(plan *done);

#endif
