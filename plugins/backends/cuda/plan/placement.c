/* Values share the work space where their lifetimes do not overlap. */
#include "plan/plan.h"

#include <stdlib.h>

typedef struct allocation {
    value *placed; /* NULL for one that needs no work space */
    int32_t first_step, last_step;
} allocation;

static void find_lifetimes(const plan *made, allocation *by_value)
{
    for (int32_t i = 0; i < made->steps.count; i++) {
        const step *each = &made->steps.items[i];
        const view *operand;
        const int32_t last = each->is_aside ? each->joined_at - 1 : i;
        for (size_t j = 0; (operand = step_view(each, j)); j++) {
            allocation *user = &by_value[operand->value];
            value *used = &made->values.items[operand->value];
            if (!user->placed && used->area == AREA_WORK)
                *user = (allocation){used, i, i};
            user->last_step = last > user->last_step ? last : user->last_step;
        }
    }
}

static int largest_first(const void *left, const void *right)
{
    const value *a = ((const allocation *)left)->placed, *b = ((const allocation *)right)->placed;
    if (!a || !b)
        return !a - !b;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (a > b) - (a < b);
}

static int64_t end_of(const value *placed)
{
    return placed->offset + arena_rounded(placed->bytes);
}

/* Puts allocation `count` into the lowest gap. Those before it are in the order of their offsets.
 */
static int64_t move_in(allocation *all, int32_t count)
{
    const allocation fresh = all[count];
    value *placed = fresh.placed;
    placed->offset = 0;
    for (const allocation *other = all; other < all + count; other++)
        if (other->first_step <= fresh.last_step && fresh.first_step <= other->last_step &&
            other->placed->offset < end_of(placed) && placed->offset < end_of(other->placed))
            placed->offset = end_of(other->placed);
    for (; count > 0 && all[count - 1].placed->offset > placed->offset; count--)
        all[count] = all[count - 1];
    all[count] = fresh;
    return end_of(placed);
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
        *used = end_of(each);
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
    find_lifetimes(made, all);
    qsort(all, made->values.count, sizeof *all, largest_first);
    for (int32_t i = 0; i < made->values.count && all[i].placed; i++)
        raise_to(&memory->bytes[AREA_WORK], move_in(all, i));
    free(all);
    place_the_rest(made, memory);
    return TH_OK;
}
