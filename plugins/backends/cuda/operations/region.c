/* A region as a pass of kernels/region.cu, or two where a long reduction is split. */
#include "operations/operations.h"

/* Enough to fill a large GPU. It is fixed, so that the order of a sum is too. */
#define WANTED_BLOCKS 1056
#define FEWEST_ROUNDS 4 /* of a thread, before a reduction is split */

/* The region's registers share the kernel's, of which fewer let more blocks run at once. */
typedef struct registers {
    int32_t last_reader[REGION_MOST_REGISTERS]; /* an instruction; the stores come after all */
    uint8_t given[REGION_MOST_REGISTERS];
    uint32_t taken; /* a bit for each of the kernel's */
} registers;

static uint8_t register_take(registers *all, int32_t wanted, region_pass *op)
{
    uint8_t index = 0;
    while (all->taken >> index & 1)
        index++;
    all->taken |= 1U << index;
    op->registers = index >= op->registers ? index + 1U : op->registers;
    return all->given[wanted] = index;
}

static void assign_registers(const region *of, region_pass *op)
{
    registers all = {0};
    for (int32_t i = 0; i < of->instruction_count; i++)
        for (int j = 0; j < 3 && of->instructions[i].operation != TH_OP_CONSTANT; j++)
            all.last_reader[of->instructions[i].operands[j]] = i;
    for (int32_t i = 0; i < of->store_count; i++)
        all.last_reader[of->stores[i].from] = of->instruction_count;

    for (int32_t i = 0; i < of->load_count; i++)
        op->loads[i].result = register_take(&all, i, op);
    for (int32_t i = 0; i < of->instruction_count; i++) {
        const region_instruction *given = &of->instructions[i];
        register_instruction *made = &op->instructions[i];
        *made = (register_instruction){.operation = given->operation, .value = given->value};
        for (int j = 0; j < 3 && given->operation != TH_OP_CONSTANT; j++) {
            made->operands[j] = all.given[given->operands[j]];
            if (all.last_reader[given->operands[j]] == i)
                all.taken &= ~(1U << made->operands[j]);
        }
        made->result = register_take(&all, REGION_MOST_LOADS + i, op);
    }
    for (int32_t i = 0; i < of->store_count; i++)
        op->stored[i] = all.given[of->stores[i].from];
}

static bool is_reduced(const region *of, int32_t along)
{
    return of->reduction && !of->result_strides[along];
}

static void append_axis(const region *of, int32_t along, region_pass *op)
{
    for (int32_t i = 0; i < of->load_count; i++) {
        const region_load *given = &of->loads[i];
        strided_load *made = &op->loads[i];
        made->strides[op->rank] = given->strides[along];
        if (given->padded_axis == along) {
            made->is_padded[op->rank] = 1;
            made->begin = given->inside.begin;
            made->end = given->inside.end;
        }
    }
    op->dims[op->rank++] = of->dims[along];
    *(is_reduced(of, along) ? &op->terms : &op->results) *= of->dims[along];
}

/* The least that is at least `count`, but no more than `most`. */
static uint32_t power_of_two(int64_t count, uint32_t most)
{
    uint32_t power = 1;
    while (power < count && power < most)
        power *= 2;
    return power;
}

/* It is yet without views, and not split. */
static region_pass pass_of(const region *of)
{
    region_pass op = {.results = 1,
                      .terms = 1,
                      .load_count = of->load_count,
                      .instruction_count = of->instruction_count,
                      .store_count = of->store_count,
                      .reduction = of->reduction,
                      .has_adjacent_terms = is_reduced(of, of->rank - 1)};
    for (int32_t i = 0; i < of->load_count; i++)
        op.loads[i] = (strided_load){
            .offset = of->loads[i].offset, .end = 1, .padding = of->loads[i].padding};
    for (int reduced = 0; reduced < 2; reduced++)
        for (int32_t along = 0; along < of->rank; along++)
            if (is_reduced(of, along) == reduced)
                append_axis(of, along, &op);
    assign_registers(of, &op);
    const uint32_t fewest_teams = op.has_adjacent_terms ? 1 : power_of_two(op.results, WARP);
    op.team = power_of_two(divided_up(op.terms, REGION_WIDTH), REGION_THREADS / fewest_teams);
    op.split_terms = op.terms;
    return op;
}

/* Returns the number of splits. */
static int64_t split(region_pass *op)
{
    const int64_t round = (int64_t)op->team * REGION_WIDTH;
    const int64_t wanted =
        divided_up(WANTED_BLOCKS, divided_up(op->results, REGION_THREADS / op->team));
    const int64_t rounds = divided_up(op->terms, wanted * round);
    op->split_terms = round * (rounds > FEWEST_ROUNDS ? rounds : FEWEST_ROUNDS);
    return divided_up(op->terms, op->split_terms);
}

void splits_reduce(builder *b, uint32_t reduction, view parts, int64_t splits, int32_t result)
{
    const int64_t count = th_shape_count(tensor_shape(b, result));
    region_pass op = pass_of(&(region){.rank = 2,
                                       .dims = {splits, count},
                                       .reduction = reduction,
                                       .result_strides = {0, 1},
                                       .load_count = 1,
                                       .store_count = 1,
                                       .loads = {{.strides = {count, 1}, .padded_axis = -1}}});
    op.from[0] = parts;
    op.to[0] = tensor_write(b, result, PLAIN, ELEMENT_FP32);
    builder_emit(b, &region_pass_method, &op);
}

/* Whether its result is all of one tensor's floats, in their order. */
static bool is_copy(const builder *b, const region *of)
{
    const region_load *only = &of->loads[0];
    if (of->reduction || of->instruction_count || of->rank > 1 || only->padded_axis >= 0)
        return false;
    const th_shape *source = tensor_shape(b, only->tensor);
    return source->type == TH_FLOAT32 && th_shape_count(source) == of->dims[0] &&
           (only->strides[0] == 1 || of->dims[0] == 1);
}

void emit_region(builder *b, const region *of)
{
    if (is_copy(b, of)) {
        tensor_alias(b, of->stores[0].tensor, of->loads[0].tensor);
        return;
    }
    region_pass op = pass_of(of);
    for (int32_t i = 0; i < of->load_count; i++) {
        op.from[i] = tensor_read(b, of->loads[i].tensor, PLAIN, ANY_TYPE);
        op.loads[i].is_integer = tensor_shape(b, of->loads[i].tensor)->type == TH_INT64;
    }
    const int64_t splits = of->reduction ? split(&op) : 1;
    for (int32_t i = 0; i < of->store_count; i++)
        op.to[i] = splits > 1 ? builder_scratch(b, splits * op.results, ELEMENT_FP32)
                              : tensor_write(b, of->stores[i].tensor, PLAIN, ELEMENT_FP32);
    builder_emit(b, &region_pass_method, &op);
    if (splits > 1)
        splits_reduce(b, of->reduction, op.to[0], splits, of->stores[0].tensor);
}
