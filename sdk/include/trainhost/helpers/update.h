/* The arithmetic that optimizers have too, element by element, and an optimizer's averages. */
#ifndef TRAINHOST_HELPERS_UPDATE_H
#define TRAINHOST_HELPERS_UPDATE_H

#include "../optimizer.h"
#include "builder.h"

static inline th_value th_constant(th_graph *graph, double value)
{
    const th_attribute attribute = {TH_ATTRIBUTE_VALUE, value};
    return graph->apply(graph, TH_OP_CONSTANT, NULL, 0, &attribute, 1);
}

static inline th_value th_subtract(th_value a, th_value b)
{
    return th_binary(TH_OP_SUBTRACT, a, b);
}

static inline th_value th_divide(th_value a, th_value b)
{
    return th_binary(TH_OP_DIVIDE, a, b);
}

static inline th_value th_minimum(th_value a, th_value b)
{
    return th_binary(TH_OP_MINIMUM, a, b);
}

static inline th_value th_maximum(th_value a, th_value b)
{
    return th_binary(TH_OP_MAXIMUM, a, b);
}

static inline th_value th_greater(th_value a, th_value b)
{
    return th_binary(TH_OP_GREATER, a, b);
}

static inline th_value th_sqrt(th_value a)
{
    return th_unary(TH_OP_SQRT, a);
}

static inline th_value th_abs(th_value a)
{
    return th_unary(TH_OP_ABS, a);
}

static inline th_value th_sum(th_value a)
{
    return th_unary(TH_OP_SUM, a);
}

static inline th_value th_select(th_value condition, th_value a, th_value b)
{
    const th_value inputs[] = {condition, a, b};
    return a.graph->apply(a.graph, TH_OP_SELECT, inputs, 3, NULL, 0);
}

static inline th_value th_scale(th_value a, double factor)
{
    return factor == 1 ? a : th_multiply(a, th_constant(a.graph, factor));
}

/* a + factor * b */
static inline th_value th_add_scaled(th_value a, th_value b, double factor)
{
    return factor == 0 ? a : th_add(a, th_scale(b, factor));
}

/* Gives the state `name`, which starts at 0, the next value keep * state + share * value, and
 * returns that: a momentum, or with share = 1 - keep a moving average. */
static inline th_value th_accumulate(const th_update *update, const char *name, double keep,
                                     th_value value, double share)
{
    th_value state = update->state(update, name, 0);
    th_value next = th_add_scaled(th_scale(state, keep), value, share);
    update->assign(update, state, next);
    return next;
}

#if TH_TARGET_SDK >= 2

/* The same for keep * state + value, where `keep` may differ from step to step. */
static inline th_value th_accumulate_by(const th_update *update, const char *name, th_value keep,
                                        th_value value)
{
    th_value state = update->state(update, name, 0);
    th_value next = th_add(th_multiply(state, keep), value);
    update->assign(update, state, next);
    return next;
}

/* A number that follows from the momentum: the scalar `index` where that cycles, else `usual`. */
static inline th_value th_cycled(const th_update *update, uint32_t index, double usual)
{
    return update->cycles_momentum ? update->scalar(update, index)
                                   : th_constant(update->parameter.graph, usual);
}

#endif

#endif
