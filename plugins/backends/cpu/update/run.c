/* Interprets an update's loops. */
#include "../parallel.h"
#include "ir/nodes.h"
#include "update.h"

#define MAX_STREAMS 8
#define MAX_PACKED 8
#define FEWEST_TASK_ROWS 32 /* of a product */

typedef struct execution {
    const update *update;
    const machine *machine;
    const th_run *run;
    const update_loop *loop;
    const float *streams[MAX_STREAMS]; /* arrays that the loop reads from memory */
    int stream_count;
    const sparse_gradient *sparse; /* that the loop reads, or NULL */
    const float *sparse_start;
    int64_t lines_a_node; /* of each stream, to fetch a tile in the time that one takes */
    packed_weight *packed[MAX_PACKED]; /* copies of what the loop writes, which its tasks fill */
    int packed_count;
    int64_t task_floats;
} execution;

/* Where a tensor's element `first` lies. */
static float *address(const execution *running, int32_t id, int64_t first, int thread)
{
    const update *compiled = running->update;
    const update_tensor *tensor = &compiled->tensors[id];
    if (tensor->is_tile)
        return running->machine->work + compiled->tiles_at + thread * compiled->tiles_floats +
               tensor->at;
    return machine_address(running->machine, running->run, tensor->place, tensor->at) +
           (tensor->is_array ? first : 0);
}

/* Whether the tile at `first` of the array at `start` is known to be 0. */
static bool is_blank(const execution *running, const float *start, int64_t first)
{
    return running->sparse && start == running->sparse_start &&
           !running->sparse->is_used[first / TILE_FLOATS];
}

static source source_of(const execution *running, int32_t id, int64_t first, int thread)
{
    static const float zero = 0;
    const update_tensor *tensor = &running->update->tensors[id];
    const float *values = address(running, id, first, thread);
    if (tensor->place == TH_PLACE_GRADIENT && tensor->is_array &&
        is_blank(running, values - first, first))
        return (source){&zero, false};
    return (source){values, tensor->is_array};
}

static double *task_sums(const execution *running, const th_node *node)
{
    return (double *)(running->machine->work + running->update->tensors[node->outputs[0]].sums_at);
}

static void apply(const execution *running, const th_node *node, span elements, int thread)
{
    float constant = (float)th_node_attribute(node, TH_ATTRIBUTE_VALUE);
    source sources[3] = {{&constant, false}, {&constant, false}, {&constant, false}};
    for (uint32_t i = 0; i < node->input_count; i++)
        sources[i] = source_of(running, node->inputs[i], elements.begin, thread);
    bool copies = node->operation == TH_OP_CONSTANT || node->operation == TH_OP_SUM;
    running->machine->kernels->arithmetic->apply(
        copies ? TH_OP_COPY : node->operation,
        address(running, node->outputs[0], elements.begin, thread), sources, span_length(elements));
}

static bool is_on_arrays(const execution *running, const th_node *node)
{
    return running->update->tensors[update_node_range(node)].is_array;
}

static void find_streams(execution *running, const th_node *begin, const th_node *end)
{
    int64_t nodes = 0;
    running->stream_count = 0;
    running->sparse = NULL;
    for (const th_node *node = begin; node < end; node++) {
        nodes += is_on_arrays(running, node);
        for (uint32_t i = 0; i < node->input_count; i++) {
            const update_tensor *input = &running->update->tensors[node->inputs[i]];
            const float *start = address(running, node->inputs[i], 0, 0);
            bool is_new = input->is_array && !input->is_tile;
            const sparse_gradient *sparse = input->place == TH_PLACE_GRADIENT
                                                ? sparse_find(running->machine->sparse, input->at)
                                                : NULL;
            if (sparse && !running->machine->sparse->is_shared) {
                running->sparse = sparse;
                running->sparse_start = start;
            }
            for (int known = 0; known < running->stream_count; known++)
                is_new &= running->streams[known] != start;
            if (is_new && running->stream_count < MAX_STREAMS)
                running->streams[running->stream_count++] = start;
        }
    }
    running->lines_a_node = divide_up(TILE_FLOATS / LINE_FLOATS, larger(nodes, 1));
}

/* Whether the loop's tasks can be whole panels of the copy's output channels. Sums and sparse
 * gradients need them as they are. */
static bool can_pack(const execution *running, const packed_weight *copy)
{
    if (running->loop->has_sums || running->sparse || running->packed_count == MAX_PACKED)
        return false;
    return running->packed_count == 0 ||
           packed_row_floats(running->packed[0]) == packed_row_floats(copy);
}

/* Chooses the copies that the loop keeps fresh, and the size of its tasks. */
static void find_packed(execution *running, const th_node *begin, const th_node *end)
{
    packed_weights *all = running->machine->packed;
    running->packed_count = 0;
    for (const th_node *node = begin; node < end; node++) {
        const update_tensor *result = &running->update->tensors[node->outputs[0]];
        if (result->place != TH_PLACE_STATE || !result->is_array)
            continue;
        for (packed_weight *copy = all->first; copy; copy = copy->next) {
            if (copy->source.begin != result->at)
                continue;
            copy->is_fresh = copy->is_used && can_pack(running, copy);
            copy->is_used = false;
            if (copy->is_fresh)
                running->packed[running->packed_count++] = copy;
        }
    }
    running->task_floats = TASK_FLOATS;
    if (running->packed_count)
        running->task_floats = round_up(TASK_FLOATS, kernels_panel(running->machine->kernels) *
                                                         packed_row_floats(running->packed[0]));
}

/* A tile's nodes take turns, and memory would idle during most. So each fetches a little of the
 * next tile: all of it at once would stall. */
static void fetch_some(const execution *running, span *ahead)
{
    for (int64_t line = 0; line < running->lines_a_node && ahead->begin < ahead->end; line++) {
        for (int i = 0; i < running->stream_count; i++)
            if (!is_blank(running, running->streams[i], ahead->begin))
                __builtin_prefetch(running->streams[i] + ahead->begin);
        ahead->begin += LINE_FLOATS;
    }
}

static void run_tile(const execution *running, int64_t task, span elements, int thread)
{
    const th_node *nodes = running->update->nodes;
    span ahead = {elements.end, smaller(elements.end + TILE_FLOATS, running->loop->count)};
    for (int64_t at = running->loop->nodes.begin; at < running->loop->nodes.end; at++) {
        const th_node *node = &nodes[at];
        if (!is_on_arrays(running, node))
            continue;
        fetch_some(running, &ahead);
        if (node->operation != TH_OP_SUM) {
            apply(running, node, elements, thread);
            continue;
        }
        double *sum = &task_sums(running, node)[task];
        *sum =
            (elements.begin == task * TASK_FLOATS ? 0 : *sum) +
            running->machine->kernels->arithmetic->sum(
                address(running, node->inputs[0], elements.begin, thread), span_length(elements));
    }
}

static void run_task(void *context, int64_t task, int thread)
{
    const execution *running = context;
    span elements = span_piece(running->loop->count, task, running->task_floats);
    for (int64_t first = elements.begin; first < elements.end; first += TILE_FLOATS)
        run_tile(running, task, (span){first, smaller(first + TILE_FLOATS, elements.end)}, thread);
    const machine *on = running->machine;
    for (int i = 0; i < running->packed_count; i++)
        packed_fill(on->packed, running->packed[i], on->kernels, on->state, elements);
}

static void run_loop(execution *running)
{
    const th_node *nodes = running->update->nodes;
    const th_node *begin = nodes + running->loop->nodes.begin,
                  *end = nodes + running->loop->nodes.end;
    for (const th_node *node = begin; node < end; node++)
        if (!is_on_arrays(running, node))
            apply(running, node, (span){0, 1}, 0);
    find_streams(running, begin, end);
    find_packed(running, begin, end);
    int64_t tasks = divide_up(running->loop->count, running->task_floats);
    parallel_for(running->machine->team, tasks, run_task, running);
    for (const th_node *node = begin; node < end; node++)
        if (running->update->tensors[node->outputs[0]].is_sum) {
            double total = 0;
            for (int64_t task = 0; task < tasks; task++)
                total += task_sums(running, node)[task];
            *address(running, node->outputs[0], 0, 0) = (float)total;
        }
}

typedef struct multiplication {
    const kernels *kernels;
    dense_product whole;
    int64_t tasks;
} multiplication;

static void multiply_rows(void *context, int64_t task, int thread)
{
    (void)thread;
    const multiplication *job = context;
    dense_product part = job->whole;
    const span rows = span_share((span){0, part.rows}, task, job->tasks);
    part.rows = span_length(rows);
    part.a = factor_from(part.a, rows.begin, 0);
    part.c += rows.begin * part.c_stride;
    job->kernels->dense->multiply(&part);
}

static void run_product(const execution *running)
{
    const th_node *node = &running->update->nodes[running->loop->nodes.begin];
    const batched_product size = batched_product_of(running->update->program, node);
    multiplication job = {
        running->machine->kernels,
        dense_product_of(&size, address(running, node->inputs[0], 0, 0),
                         address(running, node->inputs[1], 0, 0),
                         address(running, node->outputs[0], 0, 0)),
        smaller(running->machine->threads, divide_up(size.rows, FEWEST_TASK_ROWS))};
    parallel_for(running->machine->team, job.tasks, multiply_rows, &job);
}

void update_run(const update *compiled, const machine *on, const th_run *run)
{
    execution running = {.update = compiled, .machine = on, .run = run};
    for (int32_t i = 0; i < compiled->program->tensor_count; i++)
        if (compiled->tensors[i].place == TH_PLACE_SCALAR)
            *address(&running, i, 0, 0) = (float)run->scalars[compiled->program->tensors[i].at];
    for (int32_t i = 0; i < compiled->loop_count; i++) {
        running.loop = &compiled->loops[i];
        if (running.loop->is_product)
            run_product(&running);
        else
            run_loop(&running);
    }
}
