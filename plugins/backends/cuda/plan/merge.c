/* A small batch norm takes less time than its launches, so those are merged. */
#include "plan/plan.h"

#include <stdlib.h>
#include <string.h>

static bool is_main(const step *one, const method *how)
{
    return one->how == how && !one->is_aside;
}

static bool applies_statistics(const step *middle, const step *last)
{
    if (!is_main(middle, &statistics_method) || !is_main(last, &pointwise_method))
        return false;
    const statistics *found = middle->arguments;
    const pointwise *applied = last->arguments;
    return found->parts.value && found->size.splits <= MOST_MERGED_SPLITS &&
           applied->of.scale.value == found->scale.value && formula_has_only_relus(&applied->of);
}

static bool makes_all_sums(const step *first, const statistics *middle)
{
    const partial_sums *sums = first->arguments;
    return is_main(first, &partial_sums_method) && middle->size.splits == 1 &&
           sums->parts.value == middle->parts.value && formula_has_only_relus(&sums->u);
}

/* Leaves a step without arguments, which is then dropped. */
static void take_arguments(step *from, void *into)
{
    memcpy(into, from->arguments, from->how->bytes);
    free(from->arguments);
    *from = (step){0};
}

th_status plan_merge(plan *made, th_error *error)
{
    step *steps = made->steps.items;
    for (int32_t i = 0; i + 1 < made->steps.count; i++) {
        if (!applies_statistics(&steps[i], &steps[i + 1]))
            continue;
        batch_norm *merged = calloc(1, sizeof *merged);
        if (!merged)
            return th_fail(error, TH_NO_MEMORY, "out of memory");
        step whole = steps[i];
        whole.how = &batch_norm_method;
        whole.arguments = merged;
        take_arguments(&steps[i], &merged->middle);
        take_arguments(&steps[i + 1], &merged->result);
        if (i > 0 && makes_all_sums(&steps[i - 1], &merged->middle))
            take_arguments(&steps[i - 1], &merged->sums);
        steps[i] = whole;
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < made->steps.count; i++)
        if (steps[i].arguments)
            steps[kept++] = steps[i];
    made->steps.count = kept;
    return TH_OK;
}
