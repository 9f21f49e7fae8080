#include "graph/objective.h"

#include <math.h>
#include <strings.h>

#define PLACE_ALIGNMENT 16
#define LONGEST_NAME 40
#define SAMPLES "samples"
#define LOSS "loss"

static const objective_sum *find_sum(const objective *all, const char *name)
{
    for (size_t i = 0; name && i < all->sums.count; i++)
        if (text_equal(all->sums.items[i].name, name))
            return &all->sums.items[i];
    return NULL;
}

static bool accepts_name(graph *built, const char *what, const char *name)
{
    const size_t length = name ? strlen(name) : 0;
    if (length == 0 || length > LONGEST_NAME ||
        strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != length)
        graph_fail(built,
                   "the task names a %s \"%s\"; use up to %d lower-case letters, digits and '_'",
                   what, name ? text_excerpt(name).text : "", LONGEST_NAME);
    return built->status == TH_OK;
}

static void add_name(objective *all, const char *name)
{
    objective_sum *added = list_add(&all->sums);
    snprintf(added->name, sizeof added->name, "%s", name);
}

static void set_value(objective *all, size_t index, graph *built, th_value value)
{
    if (!graph_accepts(built, value))
        return;
    objective_sum *sum = &all->sums.items[index];
    sum->tensor = (int32_t)value.id;
    sum->count = th_shape_count(&built->tensors.items[value.id].shape);
    const float *known = graph_constant_values(built, sum->tensor);
    const size_t bytes = (size_t)sum->count * sizeof *known;
    if (known)
        sum->constant = memcpy(memory_new(bytes), known, bytes);
}

void objective_add_sum(objective *all, graph *built, const char *name, th_value value)
{
    if (!accepts_name(built, "sum", name))
        return;
    if (find_sum(all, name))
        graph_fail(built, "the task adds the sum \"%s\", which is there already", name);
    add_name(all, name);
    set_value(all, all->sums.count - 1, built, value);
}

static void add_metric(objective *all, graph *built, const char *name, uint32_t better)
{
    metric added = {.better = better};
    snprintf(added.logged, sizeof added.logged, "%s%s",
             built->kind == TH_PROGRAM_TRAIN ? TRAIN_PREFIX : EVAL_PREFIX, name);
    if (objective_find_metric(all, added.logged) >= 0)
        graph_fail(built, "the task adds the metric %s, which is there already", added.logged);
    if (all->metrics.count == MOST_METRICS)
        graph_fail(built, "the task has more metrics than the %d that there may be", MOST_METRICS);
    *list_add(&all->metrics) = added;
}

void objective_add_metric(objective *all, graph *built, const char *name, uint32_t better)
{
    if (!accepts_name(built, "metric", name))
        return;
    if (text_after(name, SAMPLES) || text_after(name, "epoch_") || text_equal(name, "lr") ||
        text_equal(name, "data_wait_ms") || text_equal(name, "grad_norm"))
        graph_fail(built, "the task names a metric \"%s\", as the host names its own", name);
    if (better != TH_LOWER_IS_BETTER && better != TH_HIGHER_IS_BETTER)
        graph_fail(built, "the task must say whether a higher or a lower %s is better", name);
    if (!all->task->table->measure)
        graph_fail(built, "the task has the metric %s, but its table lacks `measure`", name);
    add_metric(all, built, name, better);
}

void objective_begin(objective *all, graph *built, const bound_task *task)
{
    all->task = task;
    objective_add_sum(all, built, SAMPLES, th_constant(&built->builder, (double)built->samples));
    add_name(all, LOSS);
    add_name(all, "count");
    add_metric(all, built, LOSS, TH_LOWER_IS_BETTER);
}

static th_value as_scalar(graph *built, th_value value)
{
    if (!graph_accepts(built, value))
        return value;
    const th_shape shape = built->tensors.items[value.id].shape;
    if (th_shape_count(&shape) != 1)
        graph_fail(built, "the task's loss and its count must be one number each, but one is %s",
                   shape_text(&shape).text);
    return shape.rank ? th_sum(value) : value;
}

void objective_set_loss(objective *all, graph *built, th_value sum, th_value count)
{
    if (all->sums.items[SUM_LOSS].count)
        graph_fail(built, "the task describes its loss twice");
    set_value(all, SUM_LOSS, built, as_scalar(built, sum));
    set_value(all, SUM_COUNT, built, as_scalar(built, count));
}

void objective_end(objective *all, graph *built)
{
    if (built->status == TH_OK && !all->sums.items[SUM_LOSS].count)
        graph_fail(built, "the task describes no loss");
    if (built->kind != TH_PROGRAM_TRAIN)
        add_metric(all, built, SAMPLES, 0);
    for (size_t i = 0; i < all->sums.count; i++) {
        all->sums.items[i].first = all->totals;
        all->totals += all->sums.items[i].count;
    }
}

/* A value that is two sums has one place. */
static bool needs_place(const objective *all, objective_sum *sum)
{
    for (const objective_sum *earlier = all->sums.items; earlier < sum; earlier++)
        if (earlier->tensor == sum->tensor) {
            sum->at = earlier->at;
            return false;
        }
    return !sum->constant;
}

static int64_t put_behind_gradients(objective *all, graph *built, int32_t tensor, int64_t count)
{
    const int64_t at = all->summed_floats;
    graph_place(built, tensor, TH_PLACE_GRADIENT, built->variables->gradient_floats + at);
    all->summed_floats += round_up(count, PLACE_ALIGNMENT);
    return at;
}

void objective_place_for_training(objective *all, graph *built, int64_t expected)
{
    for (objective_sum *sum = all->sums.items; sum < all->sums.items + all->sums.count; sum++)
        if (needs_place(all, sum))
            sum->at = put_behind_gradients(all, built, sum->tensor, sum->count);
    if (objective_count_is_constant(all)) {
        all->count_per_sample = *all->sums.items[SUM_COUNT].constant / (double)built->samples;
    } else {
        all->count_per_sample = (double)expected;
        const th_value count = th_constant(&built->builder, (double)(expected * built->samples));
        all->expected_at = put_behind_gradients(all, built, (int32_t)count.id, 1);
    }
    /* The gradients' norm follows them. */
    if (all->summed_floats >= TH_FETCH_FLOATS || all->totals > MOST_TRAINING_TOTALS)
        graph_fail(built, "the task has too many sums, or too large ones, for each step of "
                          "training; leave them to evaluations");
}

void objective_place_for_evaluation(objective *all, graph *built, int64_t first_output)
{
    for (objective_sum *sum = all->sums.items; sum < all->sums.items + all->sums.count; sum++)
        if (needs_place(all, sum))
            graph_place(built, sum->tensor, TH_PLACE_OUTPUT, sum->at = first_output++);
}

void objective_free(objective *all)
{
    for (size_t i = 0; i < all->sums.count; i++)
        free(all->sums.items[i].constant);
    free(all->sums.items);
    free(all->metrics.items);
    *all = (objective){0};
}

bool objective_agrees(const objective *one, const objective *other)
{
    bool agrees =
        one->sums.count == other->sums.count && one->metrics.count == other->metrics.count &&
        fabs(one->count_per_sample - other->count_per_sample) <= 1e-6 * fabs(one->count_per_sample);
    for (size_t i = 0; i < one->sums.count && agrees; i++) {
        const objective_sum *a = &one->sums.items[i], *b = &other->sums.items[i];
        agrees = text_equal(a->name, b->name) && a->count == b->count && a->at == b->at &&
                 !a->constant == !b->constant;
    }
    for (size_t i = 0; i < one->metrics.count && agrees; i++)
        agrees = text_equal(one->metrics.items[i].logged, other->metrics.items[i].logged);
    return agrees;
}

static void add_floats(const objective_sum *sum, const float *values, double *totals)
{
    for (int64_t i = 0; i < sum->count; i++)
        totals[sum->first + i] += values[i];
}

void objective_add_constants(const objective *all, double *totals)
{
    for (const objective_sum *sum = all->sums.items; sum < all->sums.items + all->sums.count; sum++)
        if (sum->constant)
            add_floats(sum, sum->constant, totals);
}

void objective_take_summed(const objective *all, const float *summed, double *totals)
{
    for (const objective_sum *sum = all->sums.items; sum < all->sums.items + all->sums.count; sum++)
        for (int64_t i = 0; !sum->constant && i < sum->count; i++)
            totals[sum->first + i] = summed[sum->at + i];
}

void objective_point_outputs(const objective *all, float *values, void **outputs)
{
    for (size_t i = all->sums.count; i-- > 0;) /* of two that are one, the first has the values */
        if (!all->sums.items[i].constant)
            outputs[all->sums.items[i].at] = values + all->sums.items[i].first;
}

void objective_add_outputs(const objective *all, void *const *outputs, double *totals)
{
    for (const objective_sum *sum = all->sums.items; sum < all->sums.items + all->sums.count; sum++)
        if (!sum->constant)
            add_floats(sum, outputs[sum->at], totals);
}

int objective_find_metric(const objective *all, const char *logged)
{
    for (size_t i = 0; logged && i < all->metrics.count; i++)
        if (strcasecmp(all->metrics.items[i].logged, logged) == 0)
            return (int)i;
    return -1;
}

char *objective_list_scores(const objective *all)
{
    buffer names = {0};
    for (size_t i = 0; i < all->metrics.count; i++)
        if (all->metrics.items[i].better)
            buffer_join(&names, ", ", all->metrics.items[i].logged);
    return buffer_take(&names);
}

typedef struct reading {
    th_totals totals; /* first, so that a th_totals * is a reading * */
    const objective *of;
    const double *values;
} reading;

static double get_total(const th_totals *totals, const char *name, int64_t element)
{
    const reading *self = (const reading *)totals;
    const objective_sum *sum = find_sum(self->of, name);
    return sum && element >= 0 && element < sum->count ? self->values[sum->first + element] : NAN;
}

static reading read_totals(const objective *all, const double *totals)
{
    return (reading){{.size = sizeof(th_totals),
                      .context = &all->task->context,
                      .samples = (int64_t)totals[SUM_SAMPLES],
                      .get = get_total},
                     all,
                     totals};
}

double objective_measure_class(const objective *all, const char *name, int64_t number,
                               const double *totals)
{
    const reading self = read_totals(all, totals);
    return all->task->table->measure_class(name, number, &self.totals);
}

double objective_measure(const objective *all, size_t index, const double *totals)
{
    const reading self = read_totals(all, totals);
    const char *name = metric_name(&all->metrics.items[index]);
    return index == METRIC_LOSS        ? th_mean_loss(&self.totals)
           : text_equal(name, SAMPLES) ? totals[SUM_SAMPLES]
                                       : all->task->table->measure(name, &self.totals);
}
