/* The promises of trainhost/optimizer.h, on the loss |w|^2 / 2, whose gradient is w. */
#include "base/message.h"
#include "graph/update_program.h"
#include "plugin/defaults.h"
#include "rig.h"

#define STEPS 5
#define GUARD 12345.0

static const th_shape shapes[] = {{TH_FLOAT32, 4, {5, 3, 3, 3}},
                                  {TH_FLOAT32, 2, {40, 33}},
                                  {TH_FLOAT32, 1, {7}},
                                  {TH_FLOAT32, 1, {1}}};

static const th_shape matrices[TH_COUNT(shapes)] = {{TH_FLOAT32, 2, {5, 27}},
                                                    {TH_FLOAT32, 2, {70, 33}},
                                                    {TH_FLOAT32, 2, {7, 1}},
                                                    {TH_FLOAT32, 2, {1, 1}}};

typedef struct descent {
    const plugin *optimizer;
    const options *keys;
    const plugin *backend; /* NULL for the reference */
    double rate_share;     /* of `lr` */
    float steepness;       /* the gradient is this times w */
    bool exempt;           /* from decay */
} descent;

typedef struct result {
    variables all; /* its list is kept */
    float *before, *after;
} result;

static void add_parameters(variables *all, const th_optimizer *optimizer)
{
    const th_shape *chosen = optimizer->flags & TH_OPTIMIZER_OF_MATRICES ? matrices : shapes;
    const th_initializer normal = {TH_INIT_NORMAL, 0, 1};
    for (size_t i = 0; i < TH_COUNT(shapes); i++) {
        int64_t index = variables_add(all, kept(text_format("layer%zu.weight", i)),
                                      TH_ROLE_PARAMETER, &chosen[i], &normal);
        variables_train(all, &all->list.items[index]);
    }
}

static void compute_scalars(const descent *how, int64_t step, double *scalars)
{
    const th_optimizer_step now = {.size = sizeof now,
                                   .options = &how->keys->reader,
                                   .step = step,
                                   .rate = how->rate_share * options_real(how->keys, "lr")};
    for (int i = 0; i < 2 * TH_MAX_SCALARS; i++)
        scalars[i] = i < TH_MAX_SCALARS ? 0 : GUARD;
    how->optimizer->optimizer.compute_scalars(&now, scalars);
    for (int i = TH_MAX_SCALARS; i < 2 * TH_MAX_SCALARS; i++)
        require(scalars[i] == GUARD, "it writes scalar %d, but there are %d", i, TH_MAX_SCALARS);
}

static void take_step(const descent *how, const rig *on, int64_t step)
{
    const float *state = kept(rig_read(on, TH_PLACE_STATE));
    float *gradients = kept(rig_read(on, TH_PLACE_GRADIENT));
    for (const variable *each = on->all->list.items; each < on->all->list.items + TH_COUNT(shapes);
         each++)
        for (int64_t i = 0; i < th_shape_count(&each->shape); i++)
            gradients[each->gradient_at + i] = how->steepness * state[each->at + i];
    rig_write(on, TH_PLACE_GRADIENT, gradients);
    double scalars[2 * TH_MAX_SCALARS];
    compute_scalars(how, step, scalars);
    const th_run run = {.size = sizeof run, .scalars = scalars};
    require_ok(on->backend->backend.run(on->instance, on->plan, &run, &check_error));
}

/* `after` is NULL where this machine cannot run the backend. */
static result descend(descent how)
{
    result end = {0};
    const text_list everything = {(char *[]){"*"}, 1, 1};
    const update_recipe recipe = {.optimizer = &how.optimizer->optimizer,
                                  .options = &how.keys->reader,
                                  .no_decay = how.exempt ? &everything : NULL,
                                  .weight_decay = options_real(how.keys, "weight_decay")};
    graph *built;
    add_parameters(&end.all, recipe.optimizer);
    require_ok(update_program_build(&recipe, &end.all, &built, &check_error));
    rig on;
    if (rig_open(&on, how.backend ? how.backend : rig_backend(REFERENCE_BACKEND), &end.all,
                 built)) {
        end.before = kept(rig_read(&on, TH_PLACE_STATE));
        for (int64_t step = 1; step <= STEPS; step++)
            take_step(&how, &on, step);
        end.after = kept(rig_read(&on, TH_PLACE_STATE));
        rig_close(&on);
    }
    require(end.after || how.backend, "%s", check_error.message);
    graph_free(built);
    for (size_t i = 0; i < end.all.list.count; i++)
        kept(end.all.list.items[i].name);
    kept(end.all.list.items);
    return end;
}

static descent usual(void)
{
    return (descent){tested.plugin, tested.options, .rate_share = 1, .steepness = 1};
}

static double squares(const float *state, const variable *stored)
{
    double sum = 0;
    for (int64_t i = 0; i < th_shape_count(&stored->shape); i++)
        sum += (double)state[stored->at + i] * state[stored->at + i];
    return sum;
}

static bool same_parameters(const variables *all, const float *a, const float *b)
{
    const variable *last = &all->list.items[TH_COUNT(shapes) - 1];
    return memcmp(a, b, (size_t)(last->at + th_shape_count(&last->shape)) * sizeof *a) == 0;
}

static void it_declares_a_rate(void)
{
    require(options_real(tested.options, "lr") > 0, "it needs a real option `lr`, above 0");
}

static void its_scalars_depend_on_the_step_alone(void)
{
    const descent how = usual();
    double first[2 * TH_MAX_SCALARS], between[2 * TH_MAX_SCALARS], again[2 * TH_MAX_SCALARS];
    compute_scalars(&how, 3, first);
    compute_scalars(&how, 1, between);
    compute_scalars(&how, 3, again);
    for (int i = 0; i < TH_MAX_SCALARS; i++) {
        require(isfinite(between[i]), "scalar %d is %g in step 1", i, between[i]);
        require(first[i] == again[i],
                "scalar %d of step 3 is %g, and then %g; a resume would differ", i, first[i],
                again[i]);
    }
}

static void it_descends(void)
{
    const result end = descend(usual());
    for (const variable *each = end.all.list.items; each < end.all.list.items + TH_COUNT(shapes);
         each++)
        require(squares(end.after, each) < squares(end.before, each),
                "the loss of a parameter %s goes from %g to %g", shape_text(&each->shape).text,
                squares(end.before, each) / 2, squares(end.after, each) / 2);
}

static void it_follows_the_schedule(void)
{
    descent how = usual();
    how.rate_share = 0;
    const result end = descend(how);
    require(same_parameters(&end.all, end.before, end.after),
            "the parameters change at a rate of 0; use th_optimizer_step.rate, not `lr`");
}

static void gradients_of_zero_leave_it_finite(void)
{
    descent how = usual();
    how.steepness = 0;
    const result end = descend(how);
    for (size_t i = 0; i < end.all.list.count; i++)
        require(isfinite(squares(end.after, &end.all.list.items[i])),
                "%s is not; does it divide by 0?", end.all.list.items[i].name);
}

static void it_spares_what_is_exempt_from_decay(void)
{
    if (!options_find(tested.options, "weight_decay"))
        check_skip("it has no weight_decay");
    options *keys = options_for(tested.plugin);
    descent how = usual();
    how.keys = keys;
    options_give(keys, "weight_decay", "0", keys->origin);
    const result without = descend(how);
    options_give(keys, "weight_decay", "0.5", keys->origin);
    require(!same_parameters(&without.all, without.after, descend(how).after),
            "weight_decay changes nothing");
    how.exempt = true;
    require(same_parameters(&without.all, without.after, descend(how).after),
            "it decays them; use th_update.weight_decay, not the option");
}

bool optimizer_compare(const plugin *optimizer, const options *keys, const plugin *backend)
{
    descent how = {optimizer, keys, .rate_share = 1, .steepness = 1};
    const result expected = descend(how);
    how.backend = backend;
    const result got = descend(how);
    for (size_t i = 0; got.after && i < got.all.list.count; i++) {
        const variable *each = &got.all.list.items[i];
        require_close(
            kept(text_format("%s of %s on %s", each->name, optimizer->name, backend->name)),
            got.after + each->at, expected.after + each->at, th_shape_count(&each->shape));
    }
    return got.after != NULL;
}

static void every_backend_agrees(void)
{
    text_list names = registry_names(tested.space->plugins, TH_KIND_BACKEND);
    for (size_t i = 0; i < names.count; i++) {
        const plugin *backend;
        if (registry_load(tested.space->plugins, TH_KIND_BACKEND, names.items[i], &backend,
                          &check_error) == TH_OK &&
            optimizer_compare(tested.plugin, tested.options, backend))
            message_info("tested on the backend %s", names.items[i]);
        else
            message_info("not tested on the backend %s: %s", names.items[i], check_error.message);
    }
    text_list_free(&names);
}

th_status optimizer_suite(th_error *error)
{
    (void)error;
    static const check first[] = {CHECK(it_declares_a_rate)};
    static const check checks[] = {CHECK(its_scalars_depend_on_the_step_alone),
                                   CHECK(it_descends),
                                   CHECK(it_follows_the_schedule),
                                   CHECK(gradients_of_zero_leave_it_finite),
                                   CHECK(it_spares_what_is_exempt_from_decay),
                                   CHECK(every_backend_agrees)};
    if (checks_run(first, TH_COUNT(first)))
        checks_run(checks, TH_COUNT(checks));
    return TH_OK;
}
