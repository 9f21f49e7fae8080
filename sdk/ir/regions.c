/* Goes through the nodes from last to first. One whose result is still needed ends a region, which
 * then takes in the nodes before it that nothing else needs sooner. */
#include "regions.h"

#include "table.h"

#include <stdlib.h>
#include <string.h>

#define MOST_MEMBERS 64
#define NONE (-1)

typedef struct tensor_facts {
    int32_t writer;  /* a node, or NONE */
    int32_t readers; /* among the nodes up to the one at hand */
    bool is_needed;  /* in memory, by something that runs later */
    bool is_image;
} tensor_facts;

/* The index along one of a tensor's axes at position p: start + p[along] * step. */
typedef struct course {
    int64_t along, start, step;
} course;

typedef struct mapping {
    course axes[TH_MAX_RANK];
} mapping;

enum role {
    UNDECIDED,
    LOADED,
    PADDED,
    VIEWED,
    COMPUTED,
    NUMBER,
};

/* A tensor as the region sees it. */
typedef struct member {
    int32_t tensor;
    mapping at;
    int32_t uses; /* by nodes that run in this region alone */
    enum role role;
    int32_t operands[3]; /* members */
    uint8_t holder;      /* its register */
} member;

typedef struct finder {
    const th_program *program;
    tensor_facts *facts;
    node_fate *fates;

    region *made;
    th_shape space;
    member members[MOST_MEMBERS];
    int32_t order[MOST_MEMBERS]; /* in which they were decided: readers first */
    int32_t member_count, decided;
    int32_t loads, instructions, stores; /* the most that the members so far may come to */
} finder;

static const th_shape *shape_of(const finder *f, int32_t tensor)
{
    return &f->program->tensors[tensor].shape;
}

/* A buffer has several values in turn, so no region may look through the copy that assigns it. */
static bool is_in_state(const finder *f, int32_t tensor)
{
    return f->program->tensors[tensor].place == TH_PLACE_STATE;
}

static bool is_view(uint32_t code)
{
    return code == TH_OP_PERMUTE || code == TH_OP_EXPAND || code == TH_OP_SLICE ||
           code == TH_OP_CAST || code == TH_OP_COPY;
}

static bool is_reduction(uint32_t code)
{
    return code == TH_OP_REDUCE_SUM || code == TH_OP_REDUCE_MAX;
}

static bool stays_with_images(const finder *f, const th_node *node)
{
    if (node->operation != TH_OP_ADD && node->operation != TH_OP_MULTIPLY)
        return false;
    const th_shape *a = shape_of(f, node->inputs[0]), *b = shape_of(f, node->inputs[1]);
    return (f->facts[node->inputs[0]].is_image || f->facts[node->inputs[1]].is_image) &&
           (shape_equal(a, b) ||
            (node->operation == TH_OP_MULTIPLY && shape_scales_channels(a, b)));
}

static void survey(const finder *f)
{
    const th_program *program = f->program;
    for (int32_t id = 0; id < program->tensor_count; id++)
        f->facts[id] = (tensor_facts){
            .writer = NONE, .is_needed = program->tensors[id].place != TH_PLACE_TEMPORARY};
    for (int32_t index = 0; index < program->node_count; index++) {
        const th_node *node = &program->nodes[index];
        const operation *row = operation_find(node->operation);
        const bool is_kept = stays_with_images(f, node);
        f->fates[index].is_in_regions &=
            !is_kept && (row->element || is_view(row->code) || is_reduction(row->code) ||
                         row->code == TH_OP_PAD);
        for (uint32_t i = 0; i < node->input_count; i++)
            f->facts[node->inputs[i]].readers++;
        for (const int32_t *id = node->outputs; id < node->outputs + node->output_count; id++)
            if (*id != TH_NO_TENSOR && !is_in_state(f, *id)) {
                f->facts[*id].writer = index;
                f->facts[*id].is_image =
                    shape_of(f, *id)->rank == 4 && (is_kept || !operation_has_definition(row));
            }
    }
}

static mapping identity(const th_shape *shape)
{
    mapping same = {0};
    for (uint32_t i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1)
            same.axes[i] = (course){i, 0, 1};
    return same;
}

/* Of an input, from that of the node's result. */
static mapping mapping_through(const finder *f, const th_node *node, int input, mapping result)
{
    const th_shape *x = shape_of(f, node->inputs[input]);
    const th_shape order = node_list(node, TH_ATTRIBUTE_AXES);
    const uint32_t leading = shape_of(f, node->outputs[0])->rank - x->rank;
    mapping own = {0};
    for (uint32_t i = 0; i < x->rank; i++) {
        const int64_t target = node->operation == TH_OP_PERMUTE ? order.dims[i] : i;
        if (x->dims[target] > 1)
            own.axes[target] = result.axes[leading + i];
    }
    if (node->operation == TH_OP_SLICE) {
        course *cut = &own.axes[node_integer(node, TH_ATTRIBUTE_AXIS)];
        const int64_t step = node_integer(node, TH_ATTRIBUTE_STEP);
        *cut = (course){cut->along, node_integer(node, TH_ATTRIBUTE_START) + cut->start * step,
                        cut->step * step};
    }
    return own;
}

static bool is_number(const finder *f, int32_t tensor)
{
    return f->program->tensors[tensor].place == TH_PLACE_CONSTANT &&
           th_shape_count(shape_of(f, tensor)) == 1;
}

static int32_t add_member(finder *f, int32_t tensor, mapping at, int32_t uses)
{
    int32_t index = 0;
    while (index < f->member_count && (f->members[index].tensor != tensor ||
                                       memcmp(&f->members[index].at, &at, sizeof at) != 0))
        index++;
    if (index == f->member_count) {
        f->members[f->member_count++] = (member){.tensor = tensor, .at = at};
        ++*(is_number(f, tensor) ? &f->instructions : &f->loads);
    }
    f->members[index].uses += uses;
    return index;
}

static bool has_room_for(const finder *f, const th_node *node)
{
    int32_t numbers = 0, count = (int32_t)node->input_count;
    for (int32_t i = 0; i < count; i++)
        numbers += is_number(f, node->inputs[i]);
    return f->member_count + count <= MOST_MEMBERS &&
           f->loads - 1 + count - numbers <= REGION_MOST_LOADS &&
           f->instructions + 1 + numbers <= REGION_MOST_INSTRUCTIONS;
}

/* Whether to compute a member here. That must leave no other node to compute it sooner, and not
 * repeat it along a broadcast. */
static bool can_compute(const finder *f, const member *wanted)
{
    const tensor_facts *facts = &f->facts[wanted->tensor];
    const th_shape *shape = shape_of(f, wanted->tensor);
    if (wanted->uses != facts->readers || th_shape_count(shape) < th_shape_count(&f->space))
        return false;
    const mapping same = identity(&f->space);
    return !facts->is_needed ||
           (!f->made->reduction && f->stores < REGION_MOST_STORES &&
            f->program->tensors[wanted->tensor].place == TH_PLACE_TEMPORARY &&
            shape_equal(shape, &f->space) && memcmp(&wanted->at, &same, sizeof same) == 0);
}

static enum role role_for(const finder *f, const member *wanted, bool is_result)
{
    const int32_t writer = f->facts[wanted->tensor].writer;
    if (is_number(f, wanted->tensor))
        return NUMBER;
    if (writer == NONE || !f->fates[writer].is_in_regions)
        return LOADED;
    const th_node *node = &f->program->nodes[writer];
    if (is_reduction(node->operation) || !has_room_for(f, node))
        return LOADED;
    if (node->operation == TH_OP_PAD)
        return wanted->at.axes[node_integer(node, TH_ATTRIBUTE_AXIS)].step == 1 ? PADDED : LOADED;
    if (is_view(node->operation))
        return VIEWED;
    return is_result || can_compute(f, wanted) ? COMPUTED : LOADED;
}

static void decide(finder *f, member *next, bool is_result)
{
    tensor_facts *facts = &f->facts[next->tensor];
    next->role = role_for(f, next, is_result);
    if (next->role == NUMBER)
        return;
    if (next->role == LOADED) {
        facts->is_needed = true;
        return;
    }
    const th_node *node = &f->program->nodes[facts->writer];
    if (next->role == PADDED) {
        f->facts[node->inputs[0]].is_needed = true;
        return;
    }
    /* A view that others read too is repeated in their regions, so its input must be stored. */
    const bool is_here_alone =
        is_result || next->role == COMPUTED || (next->uses == facts->readers && !facts->is_needed);
    f->loads--;
    f->instructions += next->role == COMPUTED;
    for (int i = 0; i < 3; i++)
        next->operands[i] = i < (int)node->input_count
                                ? add_member(f, node->inputs[i],
                                             mapping_through(f, node, i, next->at), is_here_alone)
                                : next->operands[0];
    if (next->role == COMPUTED && facts->is_needed && !is_result) {
        facts->is_needed = false;
        f->made->stores[f->stores++] = (region_store){next->tensor, (uint8_t)(next - f->members)};
    }
}

/* The undecided member that the latest node writes. */
static int32_t latest_member(const finder *f)
{
    int32_t latest = NONE;
    for (int32_t i = 0; i < f->member_count; i++)
        if (f->members[i].role == UNDECIDED &&
            (latest == NONE ||
             f->facts[f->members[i].tensor].writer > f->facts[f->members[latest].tensor].writer))
            latest = i;
    return latest;
}

static int64_t within(int64_t at, int64_t length)
{
    return at < 0 ? 0 : at < length ? at : length;
}

static region_load load_of(const finder *f, const member *wanted)
{
    region_load load = {.tensor = wanted->tensor, .padded_axis = NONE};
    mapping at = wanted->at;
    if (wanted->role == PADDED) {
        const th_node *node = &f->program->nodes[f->facts[wanted->tensor].writer];
        const int64_t padded = node_integer(node, TH_ATTRIBUTE_AXIS);
        course *line = &at.axes[padded];
        line->start -= node_integer(node, TH_ATTRIBUTE_START);
        const int64_t length = f->space.dims[line->along];
        load.tensor = node->inputs[0];
        load.padded_axis = (int32_t)line->along;
        load.inside = (span){within(-line->start, length),
                             within(shape_of(f, load.tensor)->dims[padded] - line->start, length)};
        load.padding = (float)th_node_attribute(node, TH_ATTRIBUTE_VALUE);
    }
    const th_shape *shape = shape_of(f, load.tensor);
    for (uint32_t i = 0; i < shape->rank; i++) {
        const int64_t stride = shape_span(shape, i + 1, shape->rank);
        load.offset += at.axes[i].start * stride;
        load.strides[at.axes[i].along] += at.axes[i].step * stride;
    }
    return load;
}

static void give_register(const finder *f, member *next)
{
    region *made = f->made;
    if (next->role == VIEWED) {
        next->holder = f->members[next->operands[0]].holder;
    } else if (next->role == LOADED || next->role == PADDED) {
        next->holder = (uint8_t)made->load_count;
        made->loads[made->load_count++] = load_of(f, next);
    } else {
        next->holder = (uint8_t)(REGION_MOST_LOADS + made->instruction_count);
        region_instruction *added = &made->instructions[made->instruction_count++];
        if (next->role == NUMBER) {
            *added = (region_instruction){.operation = TH_OP_CONSTANT,
                                          .value = *f->program->tensors[next->tensor].values};
            return;
        }
        added->operation = f->program->nodes[f->facts[next->tensor].writer].operation;
        for (int i = 0; i < 3; i++)
            added->operands[i] = f->members[next->operands[i]].holder;
    }
}

/* Whether axis `next` of the space goes on evenly from axis `last` of the region. */
static bool continues(const region *made, int32_t last, int32_t next, int64_t length)
{
    bool is_even = made->result_strides[last] == made->result_strides[next] * length;
    for (const region_load *load = made->loads; load < made->loads + made->load_count; load++)
        is_even &= load->strides[last] == load->strides[next] * length &&
                   load->padded_axis != last && load->padded_axis != next;
    return is_even;
}

static void merge_axes(region *made, const th_shape *space)
{
    for (int32_t next = 0; next < (int32_t)space->rank; next++) {
        const int64_t length = space->dims[next];
        if (length == 1)
            continue;
        if (!made->rank || !continues(made, made->rank - 1, next, length))
            made->dims[made->rank++] = 1;
        const int32_t last = made->rank - 1;
        made->dims[last] *= length;
        made->result_strides[last] = made->result_strides[next];
        for (region_load *load = made->loads; load < made->loads + made->load_count; load++) {
            load->strides[last] = load->strides[next];
            if (load->padded_axis == next)
                load->padded_axis = last;
        }
    }
    if (!made->rank)
        made->dims[made->rank++] = 1;
}

static void build_region(finder *f, const th_node *last)
{
    region *made = f->made;
    const th_shape *result = shape_of(f, last->outputs[0]);
    made->reduction = is_reduction(last->operation) ? last->operation : 0;
    const int32_t first =
        made->reduction || is_in_state(f, last->outputs[0]) ? last->inputs[0] : last->outputs[0];
    f->space = *shape_of(f, first);
    f->member_count = f->decided = f->loads = f->instructions = 0;
    f->stores = 1;
    made->stores[0].tensor = last->outputs[0];
    add_member(f, first, identity(&f->space), 1);
    for (int32_t next; (next = latest_member(f)) != NONE; f->order[f->decided++] = next)
        decide(f, &f->members[next], next == 0 && first == last->outputs[0]);
    while (f->decided)
        give_register(f, &f->members[f->order[--f->decided]]);
    for (; made->store_count < f->stores; made->store_count++) /* they named members so far */
        made->stores[made->store_count].from =
            f->members[made->stores[made->store_count].from].holder;
    for (uint32_t i = 0; i < result->rank; i++)
        made->result_strides[i] = result->dims[i] > 1 ? shape_span(result, i + 1, result->rank) : 0;
    merge_axes(made, &f->space);
}

static bool find_all(finder *f)
{
    survey(f);
    for (int32_t index = f->program->node_count; index-- > 0;) {
        const th_node *node = &f->program->nodes[index];
        node_fate *fate = &f->fates[index];
        if (fate->is_in_regions && f->facts[node->outputs[0]].is_needed) {
            f->made = fate->ended = calloc(1, sizeof(region));
            if (!f->made)
                return false;
            build_region(f, node);
        }
        for (uint32_t i = 0; i < node->input_count; i++) {
            f->facts[node->inputs[i]].readers--;
            f->facts[node->inputs[i]].is_needed |= !fate->is_in_regions;
        }
    }
    return true;
}

bool regions_find_among(const th_program *program, node_fate *fates)
{
    finder f = {.program = program,
                .facts = calloc(program->tensor_count + 1, sizeof(tensor_facts)),
                .fates = fates};
    const bool has_memory = f.facts && find_all(&f);
    free(f.facts);
    return has_memory;
}

node_fate *regions_find(const th_program *program)
{
    node_fate *fates = calloc(program->node_count + 1, sizeof *fates);
    for (int32_t index = 0; fates && index < program->node_count; index++)
        fates[index].is_in_regions = true;
    if (fates && regions_find_among(program, fates))
        return fates;
    regions_free(program, fates);
    return NULL;
}

void regions_free(const th_program *program, node_fate *fates)
{
    for (int32_t index = 0; fates && index < program->node_count; index++)
        free(fates[index].ended);
    free(fates);
}
