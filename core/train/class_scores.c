#include "train/class_scores.h"

#include <inttypes.h>

#define MOST_NAMED 5

class_scores class_scores_measure(const objective *described, const double *totals)
{
    const bound_task *task = described->task;
    class_scores all = {.metrics = task->table->class_metrics};
    if (!task_scores_classes(task->table))
        return all;
    while (all.metric_count < MOST_CLASS_METRICS && all.metrics[all.metric_count])
        all.metric_count++;
    for (int64_t k = 0; k < task->context.classes; k++) {
        const double support = objective_measure_class(described, TH_CLASS_SUPPORT, k, totals);
        if (!isfinite(support))
            continue;
        scored_class *added = list_add(&all);
        *added = (scored_class){.number = k, .support = llround(support)};
        for (int i = 0; i < all.metric_count; i++)
            added->values[i] = objective_measure_class(described, all.metrics[i], k, totals);
    }
    return all;
}

static int compare_classes(const void *first, const void *second)
{
    const scored_class *a = first, *b = second;
    if (!a->support != !b->support)
        return a->support ? -1 : 1;
    if (a->values[0] != b->values[0])
        return a->values[0] < b->values[0] ? -1 : 1;
    if (a->support != b->support)
        return a->support > b->support ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

size_t class_scores_rank(class_scores *all)
{
    if (all->count)
        qsort(all->items, all->count, sizeof *all->items, compare_classes);
    size_t supported = 0, weak = 0;
    double sum = 0;
    for (; supported < all->count && all->items[supported].support; supported++)
        sum += all->items[supported].values[0];
    for (; weak + 1 < supported; weak++) {
        const double own = all->items[weak].values[0];
        if (!(2 * own < (sum - own) / (double)(supported - 1)))
            break;
    }
    return weak;
}

weak_classes class_scores_name_weak(class_scores *all, const job *work)
{
    weak_classes said = {""};
    const size_t weak = class_scores_rank(all);
    if (!weak)
        return said;
    buffer text = {0};
    buffer_print(&text, "%s %s far worse than the rest, by %s:", text_number((int64_t)weak).text,
                 weak == 1 ? "class does" : "classes do", all->metrics[0]);
    for (size_t i = 0; i < MIN(weak, MOST_NAMED); i++) {
        const scored_class *one = &all->items[i];
        const char *name = job_class_name(work, one->number);
        if (name)
            buffer_print(&text, "%s \"%s\"", i ? "," : "", text_excerpt(name).text);
        else
            buffer_print(&text, "%s class %" PRId64, i ? "," : "", one->number);
        buffer_print(&text, " %.2f", one->values[0]);
    }
    if (weak > MOST_NAMED)
        buffer_print(&text, " and %s more", text_number((int64_t)weak - MOST_NAMED).text);
    snprintf(said.text, sizeof said.text, "%s", text.data);
    free(text.data);
    return said;
}

json_t *class_scores_to_json(const class_scores *all, const job *work)
{
    json_t *list = json_array();
    for (const scored_class *one = all->items; one < all->items + all->count; one++) {
        const char *name = job_class_name(work, one->number);
        json_t *row =
            json_pack("{sI so* sI}", "class", (json_int_t)one->number, "name",
                      name ? json_name(name) : NULL, TH_CLASS_SUPPORT, (json_int_t)one->support);
        for (int i = 0; i < all->metric_count; i++)
            json_object_set_new(row, all->metrics[i], json_number_or_null(one->values[i]));
        json_array_append_new(list, row);
    }
    return list;
}
