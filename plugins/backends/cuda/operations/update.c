/* An optimizer's graph as tasks for kernels/update.cu.
 *
 * A tensor is kept in a slot only if it must be: a sum, a single value that a larger tensor needs,
 * an output, or a matrix product and its factors. A task computes one such tensor, or the
 * assignments to one parameter and its state, and computes again whatever else it needs. The tasks
 * of a phase are independent and share a launch. The assignments are the last phase, which for an
 * optimizer without sums is the only one. A phase's products are calls of cuBLAS.
 */
#include "ir/placement.h"
#include "operations/operations.h"

#include <stdlib.h>
#include <string.h>

#define MOST_THREADS 128
#define MOST_REGISTERS (MOST_SHARED_BYTES / (WARP * WIDE * sizeof(float)))

typedef struct tensor_facts {
    const th_node *writer; /* NULL for what exists before the run */
    bool is_kept;
    int32_t phase;      /* the first in which it can be computed */
    int32_t last_phase; /* that reads it */
    int64_t slot;
    /* In the task at hand. */
    int32_t last_reader; /* a node, or 0 for none: the first node has only leaves to read */
    uint32_t register_index;
} tensor_facts;

typedef struct compiler {
    builder *b;
    tensor_facts *facts;
    LIST_OF(instruction) instructions;
    LIST_OF(update_task) tasks;
    LIST_OF(uint32_t) block_tasks;
    LIST_OF(update_phase) phases;
    update_phase *phase; /* the last */
    uint32_t slot_packs;
} compiler;

static const th_tensor *tensor_of(const compiler *c, int32_t id)
{
    return &c->b->program->tensors[id];
}

static int64_t count_of(const compiler *c, int32_t id)
{
    return th_shape_count(&tensor_of(c, id)->shape);
}

static bool is_assignment(const compiler *c, const th_node *node)
{
    const int64_t place = tensor_of(c, node->outputs[0])->place;
    return place == TH_PLACE_STATE || place == TH_PLACE_GRADIENT;
}

static bool is_product(const th_node *node)
{
    return node->operation == TH_OP_BATCHED_PRODUCT;
}

static uint32_t take_slot(compiler *c, int64_t floats)
{
    uint32_t first = c->slot_packs;
    c->slot_packs += (floats + WIDE - 1) / WIDE;
    return first;
}

static void find_kept(compiler *c, const th_node *node)
{
    const int32_t result = node->outputs[0];
    if (!is_assignment(c, node))
        c->facts[result].writer = node;
    c->facts[result].is_kept = node->operation == TH_OP_SUM || is_product(node) ||
                               tensor_of(c, result)->place == TH_PLACE_OUTPUT;
    for (uint32_t i = 0; i < node->input_count; i++) {
        tensor_facts *input = &c->facts[node->inputs[i]];
        input->is_kept |= input->writer && input->writer->operation != TH_OP_CONSTANT &&
                          (is_product(node) || count_of(c, node->inputs[i]) < count_of(c, result));
    }
}

/* Returns the phase of the assignments. */
static int32_t find_phases(compiler *c)
{
    const th_program *program = c->b->program;
    int32_t last = 0;
    for (int32_t i = 0; i < program->node_count; i++)
        find_kept(c, &program->nodes[i]);
    for (const th_node *node = program->nodes; node < program->nodes + program->node_count;
         node++) {
        tensor_facts *result = &c->facts[node->outputs[0]];
        for (uint32_t i = 0; result->writer && i < node->input_count; i++) {
            const tensor_facts *input = &c->facts[node->inputs[i]];
            if (input->phase + input->is_kept > result->phase)
                result->phase = input->phase + input->is_kept;
        }
        if (result->is_kept && result->phase >= last)
            last = result->phase + 1;
    }
    return last;
}

/* Kept tensors share slots where their phases do not overlap. */
static void place_kept(compiler *c, int32_t last)
{
    const th_program *program = c->b->program;
    allocation *all = builder_allocate(c->b, program->node_count * sizeof *all), *next = all;
    for (int32_t index = program->node_count; all && index-- > 0;) {
        const th_node *node = &program->nodes[index];
        const int32_t id = node->outputs[0];
        tensor_facts *result = &c->facts[id];
        const int32_t computed = !result->writer   ? last
                                 : result->is_kept ? result->phase
                                                   : result->last_phase;
        for (uint32_t i = 0; i < node->input_count; i++)
            if (c->facts[node->inputs[i]].last_phase < computed)
                c->facts[node->inputs[i]].last_phase = computed;
        const bool stays = tensor_of(c, id)->place == TH_PLACE_OUTPUT || !result->last_phase;
        if (result->is_kept)
            *next++ = (allocation){(count_of(c, id) + WIDE - 1) / WIDE, result->phase,
                                   stays ? last : result->last_phase, &result->slot, 0};
    }
    c->slot_packs = all ? allocations_place(all, next - all, 1) : 0;
    free(all);
}

/* Whether a task that reads it must compute it. */
static bool is_inner(const compiler *c, int32_t id)
{
    const tensor_facts *facts = &c->facts[id];
    return facts->writer && !facts->is_kept && facts->writer->operation != TH_OP_CONSTANT;
}

static void set_operand(instruction *into, int index, enum operand_kind kind, uint32_t at)
{
    into->kinds |= (uint32_t)kind << 8 * index;
    into->at[index] = at;
}

static uint32_t constant_bits(const th_node *node)
{
    const float number = (float)th_node_attribute(node, TH_ATTRIBUTE_VALUE);
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

/* An operand that is not inner. */
static void set_outer(compiler *c, instruction *into, int index, int32_t id)
{
    const th_tensor *tensor = tensor_of(c, id);
    const tensor_facts *facts = &c->facts[id];
    if (facts->is_kept) {
        set_operand(into, index, count_of(c, id) == 1 ? OPERAND_SLOT_VALUE : OPERAND_SLOT,
                    facts->slot);
    } else if (facts->writer) {
        set_operand(into, index, OPERAND_CONSTANT, constant_bits(facts->writer));
    } else if (tensor->place == TH_PLACE_SCALAR) {
        set_operand(into, index, OPERAND_SCALAR, tensor->at);
        if (tensor->at >= c->phase->scalar_count)
            c->phase->scalar_count = tensor->at + 1;
    } else if (tensor->place == TH_PLACE_GRADIENT && count_of(c, id) == 1) {
        set_operand(into, index, OPERAND_GRADIENT_VALUE, tensor->at);
    } else {
        set_operand(into, index, tensor->place == TH_PLACE_STATE ? OPERAND_STATE : OPERAND_GRADIENT,
                    tensor->at / WIDE);
    }
}

/* The nodes of a task: its roots, and the writers of the inner tensors that they need. */
typedef struct selection {
    int32_t first_root, last_root;
    int32_t previous; /* the tensor that the last instruction computed */
    bool register_is_taken[MOST_REGISTERS];
} selection;

static bool is_selected(const compiler *c, const selection *task, int32_t index)
{
    return index >= task->first_root ||
           c->facts[c->b->program->nodes[index].outputs[0]].last_reader;
}

/* Returns the first node. */
static int32_t select_nodes(compiler *c, const selection *task)
{
    const th_node *nodes = c->b->program->nodes;
    int32_t first = task->first_root;
    for (int32_t index = task->last_root; index >= first; index--)
        for (uint32_t i = 0; is_selected(c, task, index) && i < nodes[index].input_count; i++) {
            tensor_facts *input = &c->facts[nodes[index].inputs[i]];
            if (!is_inner(c, nodes[index].inputs[i]) || input->last_reader)
                continue;
            input->last_reader = index;
            first = input->writer - nodes < first ? (int32_t)(input->writer - nodes) : first;
        }
    return first;
}

static uint32_t take_register(compiler *c, selection *task)
{
    uint32_t index = 0;
    while (index < MOST_REGISTERS && task->register_is_taken[index])
        index++;
    if (index == MOST_REGISTERS) {
        c->b->status = th_fail(c->b->error, TH_UNSUPPORTED,
                               "the optimizer holds more than %u values at once", index);
        return 0;
    }
    task->register_is_taken[index] = true;
    if (index >= c->phase->registers)
        c->phase->registers = index + 1;
    return index;
}

/* A result is put into a register only once an instruction other than the next turns out to need
 * it.
 */
static void keep_previous(compiler *c, selection *task, int32_t next_index)
{
    if (task->previous == TH_NO_TENSOR || c->facts[task->previous].last_reader == next_index)
        return;
    tensor_facts *facts = &c->facts[task->previous];
    facts->register_index = take_register(c, task);
    set_operand(&c->instructions.items[c->instructions.count - 1], RESULT, OPERAND_REGISTER,
                facts->register_index);
}

static void add_instruction(compiler *c, selection *task, int32_t index)
{
    const th_node *node = &c->b->program->nodes[index];
    const int32_t result = node->outputs[0];
    keep_previous(c, task, index);
    instruction made = {.operation = node->operation};
    if (node->operation == TH_OP_CONSTANT)
        set_operand(&made, 0, OPERAND_CONSTANT, constant_bits(node));
    for (int i = 0; i < (int)node->input_count; i++) {
        const int32_t id = node->inputs[i];
        if (!is_inner(c, id))
            set_outer(c, &made, i, id);
        else if (id == task->previous)
            set_operand(&made, i, OPERAND_PREVIOUS, 0);
        else
            set_operand(&made, i, OPERAND_REGISTER, c->facts[id].register_index);
    }
    for (uint32_t i = 0; i < node->input_count; i++) {
        tensor_facts *input = &c->facts[node->inputs[i]];
        if (input->last_reader == index && is_inner(c, node->inputs[i]) &&
            node->inputs[i] != task->previous)
            task->register_is_taken[input->register_index] = false;
        if (input->last_reader == index)
            input->last_reader = 0;
    }
    task->previous = index < task->first_root ? result : TH_NO_TENSOR;
    if (is_assignment(c, node))
        set_operand(&made, RESULT,
                    tensor_of(c, result)->place == TH_PLACE_STATE ? OPERAND_STATE
                                                                  : OPERAND_GRADIENT,
                    tensor_of(c, result)->at / WIDE);
    else if (index >= task->first_root)
        set_operand(&made, RESULT, OPERAND_SLOT, c->facts[result].slot);
    instruction *added = builder_append(c->b, &c->instructions);
    if (added)
        *added = made;
}

static void add_task(compiler *c, int32_t first_root, int32_t last_root)
{
    const th_node *root = &c->b->program->nodes[first_root];
    selection task = {.first_root = first_root, .last_root = last_root, .previous = TH_NO_TENSOR};
    const int32_t first_instruction = c->instructions.count;
    for (int32_t i = select_nodes(c, &task); i <= last_root && c->b->status == TH_OK; i++)
        if (is_selected(c, &task, i))
            add_instruction(c, &task, i);
    bool is_sum = root->operation == TH_OP_SUM;
    c->phase->has_sums |= is_sum;
    update_task *added = builder_append(c->b, &c->tasks);
    if (added)
        *added =
            (update_task){.first_instruction = first_instruction,
                          .instructions = c->instructions.count - first_instruction,
                          .elements = count_of(c, is_sum ? root->inputs[0] : root->outputs[0])};
}

static void add_assignments(compiler *c)
{
    const th_program *program = c->b->program;
    const th_node *nodes = program->nodes;
    for (int32_t first = 0, end; first < program->node_count; first = end) {
        end = first + 1;
        if (!is_assignment(c, &nodes[first]))
            continue;
        while (end < program->node_count && is_assignment(c, &nodes[end]) &&
               count_of(c, nodes[end].outputs[0]) == count_of(c, nodes[first].outputs[0]))
            end++;
        add_task(c, first, end - 1);
    }
}

/* A block has fewer threads where their registers would not fit. */
static void share_out(compiler *c)
{
    update_phase *phase = c->phase;
    phase->threads = MOST_THREADS;
    while (phase->registers * phase->threads * WIDE * sizeof(float) > MOST_SHARED_BYTES)
        phase->threads /= 2;
    const uint32_t each = phase->threads * WIDE * UPDATE_ROUNDS;
    phase->task_count = c->tasks.count - phase->first_task;
    phase->first_block = c->block_tasks.count;
    for (int32_t index = (int32_t)phase->first_task; index < c->tasks.count; index++) {
        update_task *task = &c->tasks.items[index];
        task->first_block = c->block_tasks.count;
        task->blocks = (task->elements + each - 1) / each;
        task->parts_at = phase->has_sums ? take_slot(c, task->blocks) * WIDE : 0;
        uint32_t *added;
        for (uint32_t i = 0; i < task->blocks && (added = builder_append(c->b, &c->block_tasks));
             i++)
            *added = index;
    }
    phase->blocks = c->block_tasks.count - phase->first_block;
}

static void add_phases(compiler *c)
{
    const th_program *program = c->b->program;
    const int32_t last = find_phases(c);
    place_kept(c, last);
    for (int32_t phase = 0; phase <= last && (c->phase = builder_append(c->b, &c->phases));
         phase++) {
        c->phase->first_task = c->tasks.count;
        for (int32_t i = 0; i < program->node_count; i++) {
            const tensor_facts *result = &c->facts[program->nodes[i].outputs[0]];
            if (result->is_kept && result->phase == phase && !is_product(result->writer))
                add_task(c, i, i);
        }
        if (phase == last)
            add_assignments(c);
        share_out(c);
    }
}

static th_status product_launch(const void *arguments, const pass *now, th_error *error)
{
    return device_multiply(now, arguments, error);
}

static const method product_method = {
    "update_product",
    product_launch,
    sizeof(product),
    {VIEWS(product, a.of, a.of), VIEWS(product, b.of, b.of), VIEWS(product, c.of, c.of)}};

static matrix matrix_of(const compiler *c, const update_phase *memory, int32_t id,
                        bool is_transposed)
{
    const th_tensor *tensor = tensor_of(c, id);
    const int64_t stride = tensor->shape.dims[1];
    if (c->facts[id].is_kept)
        return (matrix){memory->slots, c->facts[id].slot * WIDE, stride, is_transposed};
    return (matrix){tensor->place == TH_PLACE_STATE ? memory->state : memory->gradients, tensor->at,
                    stride, is_transposed};
}

static void emit_products(const compiler *c, const update_phase *memory, int32_t phase)
{
    const th_program *program = c->b->program;
    for (const th_node *node = program->nodes; node < program->nodes + program->node_count;
         node++) {
        if (!is_product(node) || c->facts[node->outputs[0]].phase != phase)
            continue;
        const batched_product size = batched_product_of(program, node);
        const product op = {.a = matrix_of(c, memory, node->inputs[0], size.transposes_a),
                            .b = matrix_of(c, memory, node->inputs[1], size.transposes_b),
                            .c = matrix_of(c, memory, node->outputs[0], false),
                            .rows = size.rows,
                            .columns = size.columns,
                            .depth = size.depth};
        builder_emit(c->b, &product_method, &op);
    }
}

#define TABLE(b, list)                                                                             \
    builder_value(b,                                                                               \
                  (value){.area = AREA_TABLES,                                                     \
                          .bytes = (list).count * (int64_t)sizeof *(list).items,                   \
                          .contents = (list).items},                                               \
                  ELEMENT_FP32)

void emit_update(builder *b)
{
    compiler c = {.b = b, .facts = builder_allocate(b, b->program->tensor_count * sizeof *c.facts)};
    if (c.facts)
        add_phases(&c);
    const update_phase shared = {
        .state = builder_value(b, (value){.area = AREA_STATE}, ELEMENT_FP32),
        .gradients = builder_value(b, (value){.area = AREA_GRADIENTS}, ELEMENT_FP32),
        .slots = builder_scratch(b, (int64_t)c.slot_packs * WIDE, ELEMENT_FP32),
        .instructions = TABLE(b, c.instructions),
        .tasks = TABLE(b, c.tasks),
        .block_tasks = TABLE(b, c.block_tasks)};
    for (int32_t i = 0; i < c.phases.count; i++) {
        memcpy(&c.phases.items[i], &shared, update_phase_method.views[0].count * sizeof(view));
        if (c.phases.items[i].blocks)
            builder_emit(b, &update_phase_method, &c.phases.items[i]);
        emit_products(&c, &shared, i);
    }
    for (int32_t id = 0; c.facts && id < b->program->tensor_count; id++)
        if (c.facts[id].writer && tensor_of(&c, id)->place == TH_PLACE_OUTPUT)
            builder_download(b, shared.slots, c.facts[id].slot * WIDE, tensor_of(&c, id));
    free(c.phases.items);
    free(c.facts);
}
