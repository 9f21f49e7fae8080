#include "graph/views.h"

#include "ir/table.h"

static const th_node *writer_of(const graph *built, int32_t tensor)
{
    if (built->tensors.items[tensor].place != TH_PLACE_TEMPORARY)
        return NULL;
    for (size_t i = built->nodes.count; i-- > 0;)
        if (built->nodes.items[i].outputs[0] == tensor)
            return &built->nodes.items[i];
    return NULL;
}

bool views_merge(const graph *built, th_node *node)
{
    if (node->operation != TH_OP_PERMUTE && node->operation != TH_OP_RESHAPE)
        return false;
    const th_node *earlier = writer_of(built, node->inputs[0]);
    /* A buffer may have been given its next value since. */
    if (!earlier || earlier->operation != node->operation ||
        built->tensors.items[earlier->inputs[0]].place == TH_PLACE_STATE)
        return false;
    node->inputs[0] = earlier->inputs[0];
    for (uint32_t i = 0; node->operation == TH_OP_PERMUTE && i < node->attribute_count; i++)
        node->attributes[i] = earlier->attributes[(int)node->attributes[i].value];
    return true;
}

bool views_keeps_order(const th_node *permute)
{
    bool keeps = true;
    for (uint32_t i = 0; i < permute->attribute_count; i++)
        keeps &= permute->attributes[i].value == i;
    return keeps;
}
