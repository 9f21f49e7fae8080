/* A small batch norm takes less time than its launches, so those are merged. */
#include "plan/plan.h"

#include <stdlib.h>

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

th_status plan_merge(plan *made, th_error *error)
{
    step *steps = made->steps.items;
    int32_t kept = 0;
    th_status status = TH_OK;
    for (int32_t i = 0; i < made->steps.count; i++) {
        step next = steps[i];
        batch_norm *merged = NULL;
        if (kept && applies_statistics(&steps[kept - 1], &next) &&
            !(merged = calloc(1, sizeof *merged)))
            status = th_fail(error, TH_NO_MEMORY, "out of memory");
        if (merged) {
            merged->result = *(pointwise *)next.arguments;
            free(next.arguments);
            next = steps[--kept];
            merged->middle = *(statistics *)next.arguments;
            free(next.arguments);
            if (kept && makes_all_sums(&steps[kept - 1], &merged->middle)) {
                merged->sums = *(partial_sums *)steps[--kept].arguments;
                free(steps[kept].arguments);
            }
            next.how = &batch_norm_method;
            next.arguments = merged;
        }
        steps[kept++] = next;
    }
    made->steps.count = kept;
    return status;
}
