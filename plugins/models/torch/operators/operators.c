#include "operators.h"

bool name_is_listed(const char *name, const char *names)
{
    const size_t length = strlen(name);
    for (const char *at = names; length && (at = strstr(at, name)); at++)
        if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

const operator_row *operator_find(const char *name)
{
    static const operator_row *const families[] = {
        arithmetic_operators, activation_operators, convolution_operators, factory_operators,
        indexing_operators,   joining_operators,    loss_operators,        norm_operators,
        product_operators,    random_operators,     recurrent_operators,   reduction_operators,
        view_operators};
    for (size_t i = 0; i < TH_COUNT(families); i++)
        for (const operator_row *row = families[i]; row->names; row++)
            if (name_is_listed(name, row->names))
                return row;
    return NULL;
}

void operator_run(call *op, const operator_row *row)
{
    const th_value result = row->describe ? row->describe(op)
                            : argument(op->node, "other")
                                ? th_binary(row->same_as, op->x, operand(op, "other"))
                                : th_unary(row->same_as, op->x);
    if (result.graph)
        give(op, 0, result);
}
