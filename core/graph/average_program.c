#include "graph/average_program.h"

#define UNAVERAGED "unaveraged"

/* The two trade places, so the programs that exist stay as they are. */
static void add_average(variables *all, size_t index)
{
    const th_shape shape = all->list.items[index].shape;
    char *name = text_format("%s." UNAVERAGED, all->list.items[index].name);
    const int64_t added =
        variables_add(all, name, ROLE_OPTIMIZER_STATE, &shape, &(th_initializer){0});
    free(name);
    variable *averaged = &all->list.items[index], *unaveraged = &all->list.items[added];
    averaged->is_averaged = unaveraged->is_unaveraged = true;
    averaged->training_at = averaged->at;
    averaged->at = unaveraged->at;
    unaveraged->at = averaged->training_at;
}

static void describe_step(graph *built, const variable *each, th_value share)
{
    const th_value now =
        graph_value(built, graph_add_tensor(built, each->shape, TH_PLACE_STATE, each->training_at));
    const th_value average =
        graph_value(built, graph_add_tensor(built, each->shape, TH_PLACE_STATE, each->at));
    const th_value next = th_add(average, th_multiply(th_subtract(now, average), share));
    graph_add_copy(built, (int32_t)next.id, (int32_t)average.id);
}

th_status average_program_build(variables *all, graph **program, th_error *error)
{
    graph *built = graph_new(TH_PROGRAM_UPDATE, all);
    const th_value share = graph_value(
        built, graph_add_tensor(built, (th_shape){TH_FLOAT32, 0, {0}}, TH_PLACE_SCALAR, 0));
    for (size_t i = 0, count = all->list.count; i < count; i++) {
        variable *each = &all->list.items[i];
        if (each->role == ROLE_TIED) {
            each->at = all->list.items[each->tied_to].at;
        } else if (each->gradient_at != NO_GRADIENT || each->is_statistic) {
            add_average(all, i);
            describe_step(built, &all->list.items[i], share);
        }
    }
    return graph_finish(built, program, error);
}
