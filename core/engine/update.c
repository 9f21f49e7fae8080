#include "engine/update.h"

#include "engine/programs.h"
#include "graph/average_program.h"
#include "graph/update_program.h"
#include "ir/shapes.h"

static const component *group_at(const run_config *config, size_t group)
{
    return group ? &config->groups.items[group - 1] : &config->optimizer;
}

static bool can_take(const component *part, const variable *each)
{
    return each->gradient_at != NO_GRADIENT &&
           (each->shape.rank == 2 || !(part->plugin->optimizer.flags & TH_OPTIMIZER_OF_MATRICES));
}

static void check_glob(const variables *all, const component *group, const text_list *glob)
{
    const char *example = NULL;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        if (!can_take(group, each))
            continue;
        if (variables_match(glob, each->name))
            return;
        example = example ? example : each->name;
    }
    const bool of_matrices = group->plugin->optimizer.flags & TH_OPTIMIZER_OF_MATRICES;
    options_problem(group->options, "parameters",
                    "\"%s\" matches no trained %s; names are like %s, and `trainhost check` "
                    "lists the layers",
                    glob->items[0],
                    of_matrices ? "matrix, and this optimizer takes nothing else" : "parameter",
                    example ? example : "fc.weight");
}

/* [optimizer] gets what no group has taken. */
static void check_rest(const variables *all, const component *rest)
{
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++)
        if (each->gradient_at != NO_GRADIENT && each->group == 0 && !can_take(rest, each)) {
            options_problem(
                rest->options, "plugin",
                "it takes only matrices, but %s is %s; set adamw here, and add a section "
                "[optimizer.matrices] with `plugin = %s` and `parameters = *`, which takes just "
                "the matrices",
                each->name, shape_text(&each->shape).text, rest->plugin->name);
            return;
        }
}

/* From the last group to the first, which so has the last word. */
static th_status assign_groups(engine *model, th_error *error)
{
    variables *all = &model->variables;
    for (size_t group = model->config->groups.count; group > 0; group--) {
        const component *part = group_at(model->config, group);
        const options *keys = part->options;
        const text_list globs = options_texts(keys, "parameters");
        for (size_t i = 0; i < globs.count; i++)
            check_glob(all, part, &(text_list){globs.items + i, 1, 1});
        for (variable *each = all->list.items; each < all->list.items + all->list.count; each++)
            if (can_take(part, each) && variables_match(&globs, each->name)) {
                each->group = group;
                each->clip_group = options_real(keys, "clip_norm") > 0 ? group : 0;
            }
    }
    check_rest(all, &model->config->optimizer);
    return settings_report(model->config->run->owner, error);
}

static bool has_parameters(const variables *all, size_t group)
{
    for (size_t i = 0; i < all->list.count; i++)
        if (all->list.items[i].gradient_at != NO_GRADIENT && all->list.items[i].group == group)
            return true;
    return false;
}

bool engine_cycles_momentum(const engine *model)
{
    const component *schedule = &model->config->schedule;
    return schedule->plugin->schedule.momentum &&
           options_integer(schedule->options, "cycle_momentum");
}

static th_status describe_group(engine *model, size_t group, th_error *error)
{
    const component *part = group_at(model->config, group);
    const size_t clip_group = options_real(part->options, "clip_norm") > 0 ? group : 0;
    const text_list no_decay = options_texts(part->options, "no_decay");
    const update_recipe recipe = {
        .optimizer = &part->plugin->optimizer,
        .options = &part->options->reader,
        .clip_norm = options_real(group_at(model->config, clip_group)->options, "clip_norm"),
        .no_decay = &no_decay,
        .weight_decay = options_real(part->options, "weight_decay"),
        .objective = engine_objective(model, TH_PROGRAM_TRAIN),
        .group = group,
        .clip_group = clip_group,
        .cycles_momentum = engine_cycles_momentum(model)};
    if (recipe.cycles_momentum && !(recipe.optimizer->flags & TH_OPTIMIZER_CYCLES_MOMENTUM))
        return component_blame(
            part,
            th_fail(
                error, TH_INVALID,
                "it has no momentum that a schedule can set; leave out [schedule] cycle_momentum"),
            error);
    graph *built;
    th_status status = update_program_build(&recipe, &model->variables, &built, error);
    if (status != TH_OK)
        return component_blame(part, status, error);
    *list_add(&model->programs) = (program){.made.graph = built, .optimizer = part};
    model->optimizer_hash = 31 * model->optimizer_hash + graph_hash(built);
    return TH_OK;
}

th_status update_describe(engine *model, th_error *error)
{
    TH_TRY(assign_groups(model, error));
    for (size_t group = 0; group <= model->config->groups.count; group++)
        if (has_parameters(&model->variables, group))
            TH_TRY(describe_group(model, group, error));
    graph *built;
    TH_TRY(norm_program_build(engine_objective(model, TH_PROGRAM_TRAIN), &model->variables, &built,
                              error));
    *list_add(&model->programs) = (program){.made.graph = built, .is_norm = true};
    if (!options_real(model->config->model.options, "ema"))
        return TH_OK;
    TH_TRY(average_program_build(&model->variables, &built, error));
    *list_add(&model->programs) = (program){.made.graph = built};
    return TH_OK;
}

/* The schedule scales all rates alike. */
static double rate_of(const run_config *config, const component *part, double rate)
{
    const double own = options_real(part->options, "lr");
    const double base = options_real(config->optimizer.options, "lr");
    return own == base ? rate : rate / base * own;
}

/* `now` is of [optimizer]. */
static void compute_scalars(const run_config *config, const component *part, th_optimizer_step now,
                            double *scalars)
{
    if (!part) { /* as in PyTorch, the average begins with the first step's weights */
        scalars[0] = now.step == 1 ? 1 : 1 - options_real(config->model.options, "ema");
        return;
    }
    now.options = &part->options->reader;
    now.rate = rate_of(config, part, now.rate);
    part->plugin->optimizer.compute_scalars(&now, scalars);
}

th_status engine_update(engine *model, int64_t step, double rate, double momentum, th_error *error)
{
    const th_optimizer_step now = {.size = sizeof now,
                                   .step = step,
                                   .rate = rate,
                                   .cycles_momentum = engine_cycles_momentum(model),
                                   .momentum = momentum};
    for (size_t i = 0; i < model->programs.count; i++) {
        const program *each = &model->programs.items[i];
        if (each->made.graph->kind != TH_PROGRAM_UPDATE || each->is_norm)
            continue;
        double scalars[TH_MAX_SCALARS] = {0};
        compute_scalars(model->config, each->optimizer, now, scalars);
        const th_run run = {.size = sizeof run, .scalars = scalars};
        TH_TRY(programs_run(model, each, &run, error));
    }
    return TH_OK;
}
