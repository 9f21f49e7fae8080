/* An optimizer's program as a few loops, each one pass over memory.
 *
 * Consecutive nodes on arrays of one size form a loop, which takes a tile of the elements through
 * all of them; their temporaries are tiles in the thread's cache. A loop ends where a node needs
 * one of its sums. A matrix product stands alone. Nodes on single values run before the loop that
 * they stand in. A task that has updated a piece of a weight also packs it, where a copy is kept:
 * see packed.h.
 */
#ifndef CPU_UPDATE_H
#define CPU_UPDATE_H

#include "../machine.h"

/* Sums are taken task by task, so their bits do not depend on the threads. */
#define TASK_FLOATS (64 * TILE_FLOATS)

typedef struct update_tensor {
    int64_t place, at; /* as in th_tensor; a temporary's `at` is in the work space */
    bool is_array;
    bool is_tile;                  /* `at` counts from the thread's tiles */
    int32_t first_loop, last_loop; /* that write it and that last read it */
    int32_t last_reader;
    bool is_sum;
    int64_t sums_at; /* of a sum: a double for each task, in the work space */
} update_tensor;

typedef struct update_loop {
    span nodes;
    int64_t count; /* of elements; 0 if it has only nodes on single values */
    bool has_sums;
    bool is_product;
} update_loop;

/* Where a tensor lies during a run: element i is `start[i * by_element + thread * by_thread]`. */
typedef struct cursor {
    float *start;
    int64_t by_element, by_thread;
    bool is_array;
    bool is_sparse; /* the loop's sparse gradient */
} cursor;

/* A node with all looked up that is the same for each tile. */
typedef struct instruction {
    uint32_t operation;
    bool is_on_arrays;
    float constant;
    cursor result, sources[3];
} instruction;

typedef struct update {
    const th_program *program;
    th_node *nodes; /* in place of the program's */
    int32_t node_count;
    instruction *instructions; /* by node; each run sets them */
    update_tensor *tensors;
    update_loop *loops;
    int32_t loop_count;
    int64_t tiles_at,
        tiles_floats; /* the threads' tiles in the work space, and the size of each's */
    int64_t work_floats;
} update;

/* Fills a zeroed update, which needs `update_release` even after a failure. */
th_status update_compile(update *made, const machine *on, const th_program *program,
                         th_error *error);
void update_run(const update *compiled, const machine *on, const th_run *run);
void update_release(update *compiled);

/* The first pass of `update_compile`: sets the nodes. */
th_status update_simplify(update *made, const th_program *program, th_error *error);

/* The tensor whose elements a node goes through. */
static inline int32_t update_node_range(const th_node *node)
{
    return node->operation == TH_OP_SUM ? node->inputs[0] : node->outputs[0];
}

#endif
