/* Values share the work space where their lifetimes do not overlap. */
#include "ir/placement.h"
#include "plan/plan.h"

#include <stdlib.h>

/* Fills `all`, which has room for each value, and returns how many need work space. */
static int64_t find_lifetimes(const plan *made, allocation *all)
{
    for (int32_t i = 0; i < made->steps.count; i++) {
        const step *each = &made->steps.items[i];
        const view *operand;
        const int32_t last = each->is_aside ? each->joined_at - 1 : i;
        for (size_t j = 0; (operand = step_view(each, j)); j++) {
            allocation *life = &all[operand->value];
            value *used = &made->values.items[operand->value];
            if (!life->offset && used->area == AREA_WORK)
                *life = (allocation){used->bytes, i, i, &used->offset, operand->value};
            life->last = last > life->last ? last : life->last;
        }
    }
    int64_t count = 0;
    for (int32_t i = 0; i < made->values.count; i++)
        if (all[i].offset)
            all[count++] = all[i];
    return count;
}

static void raise_to(int64_t *bytes, int64_t needed)
{
    *bytes = needed > *bytes ? needed : *bytes;
}

/* Tables, inputs and outputs lie one after the other. */
static void place_the_rest(plan *made, arena *memory)
{
    int64_t input_bytes = 0, output_bytes = 0;
    for (value *each = made->values.items; each < made->values.items + made->values.count; each++) {
        if (each->area != AREA_TABLES && each->area != AREA_INPUTS)
            continue;
        int64_t *used = each->area == AREA_TABLES ? &memory->bytes[AREA_TABLES] : &input_bytes;
        each->offset = *used;
        *used += arena_rounded(each->bytes);
    }
    for (step *each = made->steps.items; each < made->steps.items + made->steps.count; each++)
        if (!each->how) {
            download *op = each->arguments;
            op->pinned_offset = output_bytes;
            output_bytes += arena_rounded(th_shape_bytes(&op->output->shape));
        }
    raise_to(&memory->bytes[AREA_INPUTS], input_bytes);
    raise_to(&memory->output_bytes, output_bytes);
}

th_status plan_place(plan *made, arena *memory, th_error *error)
{
    allocation *all = calloc(made->values.count, sizeof *all);
    if (!all)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    raise_to(&memory->bytes[AREA_WORK],
             allocations_place(all, find_lifetimes(made, all), ARENA_ALIGNMENT));
    free(all);
    place_the_rest(made, memory);
    return TH_OK;
}
