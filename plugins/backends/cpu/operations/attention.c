/* Attention. A task has one key head of one sample or, where that would leave threads idle, a part
 * of its queries. Backward, the parts' gradients of the keys and values are then added up. */
#include "ir/table.h"
#include "operations.h"

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    Y_OR_DY,
    DQUERY,
    DKEY,
    DVALUE,
    DESK
};

#define EVEN_TASKS_PER_THREAD 4 /* from which on their number need not be a multiple */

typedef struct shared_attention {
    attention_sizes size;
    int64_t parts;
} shared_attention;

/* `index` counts the samples of all parts. */
static float *sample_of(const frame *at, int operand_index, int64_t index, int64_t count)
{
    float *all = at->operands[operand_index];
    return all ? all + frame_value(at, operand_index)->floats / count * index : NULL;
}

static void run_attention(const frame *at)
{
    const shared_attention *shared = at->step->detail;
    const attention_sizes *size = &shared->size;
    const th_node *node = at->step->node;
    const int64_t batch = size->batch, part = at->task % shared->parts;
    const int64_t n = at->task / shared->parts / size->key_heads;
    const dropout_draws draws = dropout_draws_of(at->host, at->run, node, n);
    const attention_job job = {
        .size = size,
        .key_head = at->task / shared->parts % size->key_heads,
        .part = part,
        .parts = shared->parts,
        .query = sample_of(at, QUERY, n, batch),
        .key = sample_of(at, KEY, n, batch),
        .value = sample_of(at, VALUE, n, batch),
        .mask = at->operands[MASK] ? at->operands[MASK] + n * size->mask_strides[0] : NULL,
        .draws = draws.threshold ? &draws : NULL,
        .y = sample_of(at, Y_OR_DY, n, batch),
        .dquery = sample_of(at, DQUERY, n, batch),
        .dkey = sample_of(at, DKEY, part * batch + n, shared->parts * batch),
        .dvalue = sample_of(at, DVALUE, part * batch + n, shared->parts * batch),
        .scratch = at->operands[DESK]};
    if (node->operation == TH_OP_ATTEND)
        at->kernels->attention->forward(&job);
    else
        at->kernels->attention->backward(&job);
}

static int64_t parts_for(const attention_sizes *size, int64_t threads)
{
    const int64_t heads = size->batch * size->key_heads;
    const int64_t tiles = size->heads / size->key_heads * divide_up(size->queries, QUERY_TILE);
    int64_t parts = 1;
    while (parts < tiles && heads * parts % threads &&
           heads * parts < EVEN_TASKS_PER_THREAD * threads)
        parts++;
    return parts;
}

/* Without its results. `first` is the node's input that is the query. */
static step attention_step(builder *b, const th_node *node, shared_attention *shared, int first)
{
    shared->size = attention_sizes_of(b->plan->program, node);
    shared->parts = parts_for(&shared->size, b->machine->threads);
    step made = {.run = run_attention,
                 .node = node,
                 .tasks = shared->size.batch * shared->size.key_heads * shared->parts,
                 .detail = shared};
    for (int i = QUERY; i <= VALUE; i++)
        made.operands[i] = (operand){READ, builder_input(b, node->inputs[first + i], PLAIN)};
    if (shared->size.mask != TH_NO_TENSOR)
        made.operands[MASK] = (operand){READ, builder_input(b, shared->size.mask, PLAIN)};
    const int64_t floats = b->machine->kernels->attention->scratch_floats(&shared->size, first > 0);
    made.operands[DESK] = (operand){SCRATCH, builder_temporary(b, floats)};
    return made;
}

void lower_attention(builder *b, const th_node *node)
{
    shared_attention *shared = plan_add_detail(b->plan, sizeof *shared);
    if (!shared)
        return;
    step made = attention_step(b, node, shared, 0);
    made.operands[Y_OR_DY] = (operand){WRITE, builder_fresh_output(b, node->outputs[0], PLAIN)};
    builder_emit(b, &made);
}

/* the parts -> their sum */
static void run_sum(const frame *at)
{
    const int64_t floats = frame_value(at, 1)->floats, parts = frame_value(at, 0)->floats / floats;
    const span own = span_share((span){0, floats}, at->task, at->step->tasks);
    const float *first = at->operands[0] + own.begin;
    float *sum = at->operands[1] + own.begin;
    for (int64_t part = 1; part < parts; part++)
        at->kernels->elementwise->add(sum, part > 1 ? sum : first, first + part * floats,
                                      span_length(own), false);
}

void lower_attention_backward(builder *b, const th_node *node)
{
    shared_attention *shared = plan_add_detail(b->plan, sizeof *shared);
    if (!shared)
        return;
    step made = attention_step(b, node, shared, 1);
    made.operands[Y_OR_DY] = (operand){READ, builder_input(b, node->inputs[0], PLAIN)};
    value_id results[3];
    for (int i = QUERY; i <= VALUE; i++) {
        value_id written = results[i] = builder_fresh_output(b, node->outputs[i], PLAIN);
        if (written && i != QUERY && shared->parts > 1)
            written = builder_temporary(b, shared->parts * b->plan->values[written].floats);
        made.operands[DQUERY + i] = (operand){WRITE, written};
    }
    builder_emit(b, &made);
    for (int i = KEY; i <= VALUE && shared->parts > 1; i++)
        if (results[i])
            builder_emit(b, &(step){.run = run_sum,
                                    .operands = {{READ, made.operands[DQUERY + i].value},
                                                 {WRITE, results[i]}},
                                    .tasks = b->machine->threads});
}
