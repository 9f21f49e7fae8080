#include "operations/families.h"

static const operation *const families[] = {
    activation_operations, attention_operations, convolution_operations,   elementwise_operations,
    indexing_operations,   loss_operations,      normalization_operations, pooling_operations,
    product_operations,    sequence_operations,  shape_operations,
};

const operation *operation_find(uint32_t code)
{
    for (size_t i = 0; i < TH_COUNT(families); i++)
        for (const operation *row = families[i]; row->code; row++)
            if (row->code == code)
                return row;
    return NULL;
}

const attribute_rule *operation_rule(const operation *row, int64_t key)
{
    const attribute_rule *const *rule = row->attributes;
    while (*rule && (*rule)->key != key)
        rule++;
    return *rule;
}

th_shape node_list(const th_node *node, int64_t key)
{
    th_shape list = {.type = TH_FLOAT32};
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].key == key)
            list.dims[list.rank++] = (int64_t)node->attributes[i].value;
    return list;
}

int64_t broadcast_index(const th_shape *part, const th_shape *whole, int64_t i)
{
    int64_t index = 0, stride = 1;
    for (uint32_t back = 1; back <= part->rank; back++) {
        const int64_t length = part->dims[part->rank - back];
        index += i % length * stride;
        stride *= length;
        i /= whole->dims[whole->rank - back];
    }
    return index;
}

void operation_evaluate(const plain_call *op)
{
    const operation *row = operation_find(op->node->operation);
    if (row->evaluate) {
        row->evaluate(op);
        return;
    }
    const th_shape *whole = call_output(op);
    for (int64_t i = 0, count = th_shape_count(whole); i < count; i++) {
        float operands[3] = {0};
        for (int input = 0; input < (int)op->node->input_count; input++)
            operands[input] = op->in[input][broadcast_index(call_input(op, input), whole, i)];
        op->out[i] = row->element(operands[0], operands[1], operands[2]);
    }
}
