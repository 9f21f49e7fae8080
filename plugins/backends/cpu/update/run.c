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

/* Where a tensor starts, or the first thread's tile of it. */
static float *address(const execution *running, int32_t id)
{
    const update *compiled = running->update;
    const update_tensor *tensor = &compiled->tensors[id];
    if (tensor->is_tile)
        return running->machine->work + compiled->tiles_at + tensor->at;
    return machine_address(running->machine, running->run, tensor->place, tensor->at);
}

/* Whether the tile at `first` of the array at `start` is known to be 0. */
static bool is_blank(const execution *running, const float *start, int64_t first)
{
    return running->sparse && start == running->sparse_start &&
           !running->sparse->is_used[first / TILE_FLOATS];
}

static cursor cursor_of(const execution *running, int32_t id)
{
    const update_tensor *tensor = &running->update->tensors[id];
    float *start = address(running, id);
    return (cursor){start, tensor->is_array && !tensor->is_tile,
                    tensor->is_tile ? running->update->tiles_floats : 0, tensor->is_array,
                    running->sparse && tensor->is_array && start == running->sparse_start};
}

static float *cursor_at(const cursor *of, int64_t first, int thread)
{
    return of->start + first * of->by_element + thread * of->by_thread;
}

static double *task_sums(const execution *running, const th_node *node)
{
    return (double *)(running->machine->work + running->update->tensors[node->outputs[0]].sums_at);
}

static bool is_on_arrays(const execution *running, const th_node *node)
{
    return running->update->tensors[update_node_range(node)].is_array;
}

static void look_up(const execution *running, const th_node *node, instruction *made)
{
    const bool on_arrays = is_on_arrays(running, node);
    const bool copies =
        node->operation == TH_OP_CONSTANT || (node->operation == TH_OP_SUM && !on_arrays);
    *made = (instruction){copies ? TH_OP_COPY : node->operation, on_arrays,
                          (float)th_node_attribute(node, TH_ATTRIBUTE_VALUE),
                          .result = cursor_of(running, node->outputs[0])};
    for (uint32_t i = 0; i < TH_COUNT(made->sources); i++)
        made->sources[i] = i < node->input_count ? cursor_of(running, node->inputs[i])
                                                 : (cursor){.start = &made->constant};
}

static void apply(const execution *running, const instruction *next, span elements, int thread)
{
    static const float zero = 0;
    source sources[TH_COUNT(next->sources)];
    for (size_t i = 0; i < TH_COUNT(sources); i++) {
        const cursor *from = &next->sources[i];
        sources[i] = from->is_sparse && !running->sparse->is_used[elements.begin / TILE_FLOATS]
                         ? (source){&zero, false}
                         : (source){cursor_at(from, elements.begin, thread), from->is_array};
    }
    running->machine->kernels->arithmetic->apply(next->operation,
                                                 cursor_at(&next->result, elements.begin, thread),
                                                 sources, span_length(elements));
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
            const float *start = address(running, node->inputs[i]);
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
    const int64_t end = smaller(ahead->begin + running->lines_a_node * LINE_FLOATS, ahead->end);
    for (int i = 0; i < running->stream_count && ahead->begin < end; i++)
        if (!is_blank(running, running->streams[i], ahead->begin))
            for (int64_t at = ahead->begin; at < end; at += LINE_FLOATS)
                __builtin_prefetch(running->streams[i] + at);
    ahead->begin = end;
}

static void run_tile(const execution *running, int64_t task, span elements, int thread)
{
    span ahead = {elements.end, smaller(elements.end + TILE_FLOATS, running->loop->count)};
    for (int64_t at = running->loop->nodes.begin; at < running->loop->nodes.end; at++) {
        const instruction *next = &running->update->instructions[at];
        if (!next->is_on_arrays)
            continue;
        fetch_some(running, &ahead);
        if (next->operation != TH_OP_SUM) {
            apply(running, next, elements, thread);
            continue;
        }
        double *sum = &task_sums(running, &running->update->nodes[at])[task];
        *sum = (elements.begin == task * TASK_FLOATS ? 0 : *sum) +
               running->machine->kernels->arithmetic->sum(
                   cursor_at(&next->sources[0], elements.begin, thread), span_length(elements));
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
    find_streams(running, begin, end);
    for (const th_node *node = begin; node < end; node++) {
        instruction *next = &running->update->instructions[node - nodes];
        look_up(running, node, next);
        if (!next->is_on_arrays)
            apply(running, next, (span){0, 1}, 0);
    }
    find_packed(running, begin, end);
    int64_t tasks = divide_up(running->loop->count, running->task_floats);
    parallel_for(running->machine->team, tasks, run_task, running);
    for (const th_node *node = begin; node < end; node++)
        if (running->update->tensors[node->outputs[0]].is_sum) {
            double total = 0;
            for (int64_t task = 0; task < tasks; task++)
                total += task_sums(running, node)[task];
            *address(running, node->outputs[0]) = (float)total;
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
        dense_product_of(&size, address(running, node->inputs[0]),
                         address(running, node->inputs[1]), address(running, node->outputs[0])),
        smaller(running->machine->threads, divide_up(size.rows, FEWEST_TASK_ROWS))};
    parallel_for(running->machine->team, job.tasks, multiply_rows, &job);
}

void update_run(const update *compiled, const machine *on, const th_run *run)
{
    execution running = {.update = compiled, .machine = on, .run = run};
    for (int32_t i = 0; i < compiled->program->tensor_count; i++)
        if (compiled->tensors[i].place == TH_PLACE_SCALAR)
            *address(&running, i) = (float)run->scalars[compiled->program->tensors[i].at];
    for (int32_t i = 0; i < compiled->loop_count; i++) {
        running.loop = &compiled->loops[i];
        if (running.loop->is_product)
            run_product(&running);
        else
            run_loop(&running);
    }
}
