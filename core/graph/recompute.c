/* Cuts the forward pass into segments. What crosses a cut is kept, and each segment but the last is
 * repeated just before its backward nodes, which read the repetition's results. */
#include "graph/recompute.h"

#include "ir/loss_head.h"
#include "ir/table.h"

#define NONE (-1)
#define SHRINKING 0.9   /* from one budget that is tried to the next */
#define BUDGETS 64      /* the last is a thousandth of the first */
#define MOST_PRICE 0.5  /* the floats that a cut keeps, for each one that it frees */
#define FUSED_PENALTY 2 /* on keeping what a backend may never have stored */

typedef struct tensor_facts {
    int32_t writer, last_reader, readers; /* among the forward nodes */
    bool is_saved;                        /* the backward pass reads it */
    bool changes;                         /* a buffer that the program writes, or a view of one */
    bool is_pinned;                       /* it is never computed again */
    bool is_wanted;                       /* of its segment's repetition */
    int32_t repeated;                     /* its twin there */
} tensor_facts;

/* Forward nodes, from `begin` up to, but without, `end`. */
typedef struct segment {
    int32_t begin, end;
    double kept; /* the floats of its own that later ones read */
} segment;

typedef struct rewriter {
    graph *built;
    th_node *nodes; /* as they were */
    int32_t node_count, forward_count;
    tensor_facts *facts;
    LIST(segment) segments; /* those to repeat */
} rewriter;

/* The result of the forward node that this is part of the gradient of, or TH_NO_TENSOR. */
static int32_t derived_for(const graph *built, const th_node *node)
{
    for (const int32_t *id = node->outputs; id < node->outputs + node->output_count; id++)
        if (*id != TH_NO_TENSOR && (size_t)*id < built->derived_for.count)
            return built->derived_for.items[*id];
    return TH_NO_TENSOR;
}

static bool moves_statistics(const th_node *node)
{
    return node->operation == TH_OP_BATCH_NORM && node_integer(node, TH_ATTRIBUTE_BATCH_STATISTICS);
}

static void note_forward(const rewriter *self, int32_t index)
{
    const th_node *node = &self->nodes[index];
    for (const int32_t *id = node->inputs; id < node->inputs + node->input_count; id++) {
        self->facts[*id].readers += self->facts[*id].last_reader != index;
        self->facts[*id].last_reader = index;
    }
    for (const int32_t *id = node->outputs; id < node->outputs + node->output_count; id++) {
        self->facts[*id].writer = index;
        self->facts[*id].changes = self->built->tensors.items[*id].place == TH_PLACE_STATE;
    }
    if (moves_statistics(node))
        self->facts[node->inputs[3]].changes = self->facts[node->inputs[4]].changes = true;
}

/* A buffer has another value by the time of the repetition, and a backend may read a view of it
 * late. A batch norm's results do not depend on the statistics that it moves. */
static void pin_unrepeatable(const rewriter *self, const th_node *node)
{
    bool reads_buffer = false, has_place = false;
    for (uint32_t i = 0; i < (moves_statistics(node) ? 3 : node->input_count); i++)
        reads_buffer |= self->facts[node->inputs[i]].changes;
    for (uint32_t i = 0; i < node->output_count; i++)
        has_place |= self->built->tensors.items[node->outputs[i]].place != TH_PLACE_TEMPORARY;
    for (uint32_t i = 0; i < node->output_count; i++) {
        self->facts[node->outputs[i]].is_pinned = reads_buffer || has_place;
        self->facts[node->outputs[i]].changes |= reads_buffer && node->input_count == 1;
    }
}

/* A backend may run a loss's last layer with its backward nodes, and then stores no scores. */
static void pin_loss_head(const rewriter *self, const th_node *loss)
{
    const int32_t scores = loss->inputs[0], layer = self->facts[scores].writer;
    loss_head head;
    if (layer != NONE && loss_head_find(&self->built->program, &self->nodes[layer], &head))
        self->facts[scores].is_pinned = true;
}

static void survey(rewriter *self)
{
    const th_node *nodes = self->nodes, *end = nodes + self->node_count, *node = nodes;
    for (size_t id = 0; id < self->built->tensors.count; id++)
        self->facts[id] = (tensor_facts){.writer = NONE, .last_reader = NONE};
    for (; node < end && derived_for(self->built, node) == TH_NO_TENSOR; node++)
        note_forward(self, self->forward_count++);
    for (; node < end; node++)
        for (uint32_t i = 0; i < node->input_count; i++)
            self->facts[node->inputs[i]].is_saved = true;
    for (node = nodes; node < nodes + self->forward_count; node++) {
        pin_unrepeatable(self, node);
        if (node->operation == TH_OP_CROSS_ENTROPY)
            pin_loss_head(self, node);
    }
}

/* Of those that a cut has any effect on. */
static double floats_of(const rewriter *self, int32_t tensor)
{
    return self->facts[tensor].is_pinned
               ? 0
               : (double)th_shape_count(&self->built->tensors.items[tensor].shape);
}

/* Backends fuse a node with its only reader, unless that is a layer with weights. */
static double cost_of_keeping(const rewriter *self, int32_t tensor)
{
    const tensor_facts *facts = &self->facts[tensor];
    if (!facts->readers)
        return 0;
    const th_node *reader = &self->nodes[facts->last_reader];
    const bool has_weights =
        reader->input_count > 1 && graph_tensor_variable(self->built, reader->inputs[1]);
    return floats_of(self, tensor) * (facts->readers > 1 || has_weights ? 1 : FUSED_PENALTY);
}

static double saved_by(const rewriter *self, const th_node *node)
{
    double floats = 0;
    for (const int32_t *id = node->outputs; id < node->outputs + node->output_count; id++)
        floats += self->facts[*id].is_saved ? floats_of(self, *id) : 0;
    return floats;
}

/* Takes in the next node. */
static void extend(const rewriter *self, segment *growing)
{
    const int32_t index = growing->end++;
    const th_node *node = &self->nodes[index];
    for (uint32_t i = 0; i < node->input_count; i++) {
        const tensor_facts *facts = &self->facts[node->inputs[i]];
        bool ends_here = facts->writer >= growing->begin && facts->last_reader == index;
        for (uint32_t earlier = 0; earlier < i; earlier++)
            ends_here &= node->inputs[earlier] != node->inputs[i];
        growing->kept -= ends_here ? cost_of_keeping(self, node->inputs[i]) : 0;
    }
    for (uint32_t i = 0; i < node->output_count; i++)
        growing->kept += cost_of_keeping(self, node->outputs[i]);
}

/* The segment from `begin` that saves at most `room` floats: all the rest, or else the one that
 * keeps the least for what it frees. It is empty where no cut is worth its price. */
static segment next_segment(const rewriter *self, int32_t begin, double room)
{
    segment growing = {begin, begin, 0}, best = growing;
    double saved = 0, best_price = MOST_PRICE;
    while (growing.end < self->forward_count) {
        saved += saved_by(self, &self->nodes[growing.end]);
        if (saved > room)
            return best;
        extend(self, &growing);
        if (saved > 0 && growing.kept / saved <= best_price) {
            best = growing;
            best_price = growing.kept / saved;
        }
    }
    return growing;
}

/* Whether each segment fits the budget, beside what those before it keep. */
static bool cut_within(rewriter *self, double budget)
{
    self->segments.count = 0;
    for (int32_t begin = 0;;) {
        const segment next = next_segment(self, begin, budget);
        if (next.end == begin || next.end == self->forward_count)
            return next.end == self->forward_count;
        *list_add(&self->segments) = next;
        budget -= next.kept;
        begin = next.end;
    }
}

static void cut(rewriter *self)
{
    double budget = 0;
    for (int32_t index = 0; index < self->forward_count; index++)
        budget += saved_by(self, &self->nodes[index]);
    double least = budget;
    for (int i = 0; i < BUDGETS; i++)
        if (cut_within(self, budget *= SHRINKING))
            least = budget;
    cut_within(self, least);
}

static bool is_written_in(const rewriter *self, const segment *part, int32_t tensor)
{
    return tensor != TH_NO_TENSOR && self->facts[tensor].writer >= part->begin &&
           self->facts[tensor].writer < part->end;
}

/* The backward nodes of one that is never repeated go on reading what it has read. */
static bool reads_twins(const rewriter *self, const th_node *node)
{
    const int32_t result = derived_for(self->built, node);
    return result == TH_NO_TENSOR || !self->facts[result].is_pinned;
}

static void want_inputs(const rewriter *self, const segment *part, const th_node *node)
{
    if (!reads_twins(self, node))
        return;
    for (const int32_t *id = node->inputs; id < node->inputs + node->input_count; id++)
        self->facts[*id].is_wanted |= is_written_in(self, part, *id) && !self->facts[*id].is_pinned;
}

static bool is_wanted(const rewriter *self, const th_node *node)
{
    bool any = false;
    for (uint32_t i = 0; i < node->output_count; i++)
        any |= self->facts[node->outputs[i]].is_wanted;
    return any;
}

static void add_reading_twins(const rewriter *self, const segment *part, th_node node)
{
    for (int32_t *id = node.inputs; id < node.inputs + node.input_count; id++)
        if (is_written_in(self, part, *id) && self->facts[*id].is_wanted &&
            reads_twins(self, &node))
            *id = self->facts[*id].repeated;
    graph_add_node(self->built, &node);
}

/* A dropout keeps its stream, and so its draws. With no momentum a batch norm leaves its running
 * statistics as the first pass has made them. */
static void repeat(const rewriter *self, const segment *part, th_node node)
{
    graph *built = self->built;
    for (int32_t *id = node.outputs; id < node.outputs + node.output_count; id++) {
        tensor_facts *facts = &self->facts[*id];
        *id = facts->repeated =
            graph_add_tensor(built, built->tensors.items[*id].shape, TH_PLACE_TEMPORARY, 0);
    }
    for (uint32_t i = 0; moves_statistics(&node) && i < node.attribute_count; i++)
        if (node.attributes[i].key == TH_ATTRIBUTE_MOMENTUM)
            node.attributes[i].value = 0;
    add_reading_twins(self, part, node);
}

/* Adds the segment and its backward nodes, if those begin at `first`. Returns where they end. They
 * read even a kept result from the repetition, so that a backend finds all of a pattern there. */
static int32_t add_segment(const rewriter *self, const segment *part, int32_t first)
{
    const th_node *nodes = self->nodes;
    int32_t end = first;
    while (end < self->node_count &&
           is_written_in(self, part, derived_for(self->built, &nodes[end])))
        want_inputs(self, part, &nodes[end++]);
    if (end == first)
        return end;
    for (int32_t index = part->end; index-- > part->begin;)
        if (is_wanted(self, &nodes[index]))
            want_inputs(self, part, &nodes[index]);
    for (int32_t index = part->begin; index < part->end; index++)
        if (is_wanted(self, &nodes[index]))
            repeat(self, part, nodes[index]);
    for (int32_t index = first; index < end; index++)
        add_reading_twins(self, part, nodes[index]);
    return end;
}

/* The backward pass meets the segments from last to first. */
static void rewrite(rewriter *self)
{
    size_t left = self->segments.count;
    for (int32_t index = 0; index < self->node_count;) {
        const int32_t result = derived_for(self->built, &self->nodes[index]);
        const int32_t origin = result == TH_NO_TENSOR ? NONE : self->facts[result].writer;
        if (left && origin != NONE && origin < self->segments.items[left - 1].end)
            index = add_segment(self, &self->segments.items[--left], index);
        else
            graph_add_node(self->built, &self->nodes[index++]);
    }
}

void recompute_activations(graph *built)
{
    rewriter self = {.built = built,
                     .nodes = built->nodes.items,
                     .node_count = (int32_t)built->nodes.count,
                     .facts = memory_new(built->tensors.count * sizeof(tensor_facts))};
    survey(&self);
    cut(&self);
    memset(&built->nodes, 0, sizeof built->nodes);
    rewrite(&self);
    built->program = graph_as_program(built);
    free(self.nodes);
    free(self.facts);
    free(self.segments.items);
}
