/* Finds a last linear layer that only a cross-entropy reads. A backend can take a few of its rows
 * at a time through the forward and the backward pass, and so never store all the scores. */
#ifndef IR_LOSS_HEAD_H
#define IR_LOSS_HEAD_H

#include "nodes.h"

/* All can run where the layer stands. Those of the backward pass may be NULL. */
typedef struct loss_head {
    const th_node *layer, *loss;
    const th_node *loss_backward, *weights_backward, *data_backward;
    int64_t rows, features, classes;
} loss_head;

/* Whether the node is the layer of one. Its loss has classes for targets, not weights. */
bool loss_head_find(const th_program *program, const th_node *node, loss_head *found);

static inline bool loss_head_has(const loss_head *head, const th_node *node)
{
    return node == head->layer || node == head->loss || node == head->loss_backward ||
           node == head->weights_backward || node == head->data_backward;
}

#endif
