/* Rewrites an update's nodes so that a tile takes fewer passes. */
#include "update.h"

#include <stdlib.h>
#include <string.h>

#define DROPPED 0 /* as a node's operation */

typedef struct usage {
    th_node *writer;
    int32_t readers;
} usage;

static bool is_same(const th_program *program, int32_t a, int32_t b)
{
    const th_tensor *first = &program->tensors[a], *second = &program->tensors[b];
    return a == b || (first->place == TH_PLACE_STATE && second->place == TH_PLACE_STATE &&
                      first->at == second->at);
}

static bool reads(const th_program *program, const th_node *node, int32_t tensor)
{
    bool found = false;
    for (uint32_t i = 0; i < node->input_count && node->operation != DROPPED; i++)
        found |= is_same(program, node->inputs[i], tensor);
    return found;
}

/* The node that computes a temporary with the shape of `like`'s output, or NULL. */
static th_node *writer_of(const th_program *program, const usage *uses, int32_t tensor,
                          const th_node *like)
{
    const th_tensor *described = &program->tensors[tensor];
    bool is_alike = described->shape.rank > 0 && program->tensors[like->outputs[0]].shape.rank > 0;
    return described->place == TH_PLACE_TEMPORARY && is_alike ? uses[tensor].writer : NULL;
}

/* A sum or a difference takes over a product that nothing else reads. */
static void take_product(const th_program *program, const usage *uses, th_node *node)
{
    bool adds = node->operation == TH_OP_ADD;
    for (int side = 1; side >= (adds ? 0 : 1); side--) {
        th_node *term = writer_of(program, uses, node->inputs[side], node);
        bool can_move =
            term && term->operation == TH_OP_MULTIPLY && uses[node->inputs[side]].readers == 1;
        for (const th_node *between = term; can_move && between < node; between++)
            can_move = !reads(program, term, between->outputs[0]);
        if (!can_move)
            continue;
        node->operation = adds ? OP_ADD_PRODUCT : OP_SUBTRACT_PRODUCT;
        node->inputs[0] = node->inputs[1 - side];
        memcpy(&node->inputs[1], term->inputs, 2 * sizeof *term->inputs);
        node->input_count = 3;
        term->operation = DROPPED;
        return;
    }
}

/* What a copy stores is computed in its place, unless the old value is still needed. */
static void skip_copy(const th_program *program, const usage *uses, th_node *copy, th_node *end)
{
    const int32_t from = copy->inputs[0], to = copy->outputs[0];
    th_node *writer = writer_of(program, uses, from, copy);
    if (!writer || writer->operation == TH_OP_BATCHED_PRODUCT)
        return;
    int32_t readers = uses[from].readers;
    for (const th_node *between = writer + 1; between < copy; between++)
        if (reads(program, between, to))
            return;
    writer->outputs[0] = to;
    for (th_node *later = writer + 1; later < end && readers > 0; later++)
        for (uint32_t i = 0; i < later->input_count && later->operation != DROPPED; i++)
            if (later->inputs[i] == from) {
                later->inputs[i] = to;
                readers--;
            }
    copy->operation = DROPPED;
}

th_status update_simplify(update *made, const th_program *program, th_error *error)
{
    usage *uses = calloc(program->tensor_count + 1, sizeof *uses);
    th_node *nodes = made->nodes = calloc(program->node_count + 1, sizeof *nodes);
    if (!uses || !nodes) {
        free(uses);
        return out_of_memory(error);
    }
    th_node *end = nodes + program->node_count;
    for (th_node *node = nodes; node < end; node++) {
        *node = program->nodes[node - nodes];
        uses[node->outputs[0]].writer = node;
        for (uint32_t i = 0; i < node->input_count; i++)
            uses[node->inputs[i]].readers++;
    }
    for (th_node *node = nodes; node < end; node++)
        if (node->operation == TH_OP_ADD || node->operation == TH_OP_SUBTRACT)
            take_product(program, uses, node);
    for (th_node *node = nodes; node < end; node++)
        if (node->operation == TH_OP_COPY)
            skip_copy(program, uses, node, end);
    for (const th_node *node = nodes; node < end; node++)
        if (node->operation != DROPPED)
            nodes[made->node_count++] = *node;
    free(uses);
    return TH_OK;
}
