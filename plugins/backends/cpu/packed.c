#include "packed.h"

#include <stdlib.h>

/* A weight's shape decides the rest. */
static bool is_same(const packed_weight *a, const packed_weight *b)
{
    const lowering *one = &a->lowering, *other = &b->lowering;
    bool same = a->source.begin == b->source.begin && a->is_backward == b->is_backward &&
                a->packing.is_paired == b->packing.is_paired && one->form == other->form &&
                one->slice_count == other->slice_count;
    for (int64_t i = 0; i < one->slice_count && same; i++)
        same = one->slices[i].tap_row == other->slices[i].tap_row &&
               one->slices[i].tap_column == other->slices[i].tap_column;
    return same;
}

packed_weight *packed_add(packed_weights *all, const packed_weight *wanted)
{
    for (packed_weight *each = all->first; each; each = each->next)
        if (is_same(each, wanted))
            return each;
    packed_weight *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = *wanted;
    added->next = all->first;
    added->at = all->floats;
    all->floats += wanted->lowering.slice_count * wanted->packing.slice_floats;
    return all->first = added;
}

void packed_fill(const packed_weights *all, const packed_weight *copy, const kernels *with,
                 const float *state, span floats)
{
    const int64_t row = packed_row_floats(copy), panel = kernels_panel(with);
    const span outputs = {floats.begin / row, floats.end / row};
    const span depth = copy->is_backward ? outputs : (span){0, copy->packing.depth};
    const span columns = copy->is_backward ? (span){0, copy->packing.columns} : outputs;
    for (int64_t column = columns.begin; column < columns.end; column += panel)
        with->packing->pack(&copy->lowering, &copy->packing, (strip){depth, column / panel},
                            all->memory + copy->at, state + copy->source.begin);
}

void packed_note_run(packed_weights *all)
{
    for (packed_weight *each = all->first; each && !all->is_shared; each = each->next)
        each->is_fresh |= each->is_used;
}

void packed_note_change(packed_weights *all, span changed)
{
    for (packed_weight *each = all->first; each; each = each->next)
        if (each->source.begin < changed.end && changed.begin < each->source.end)
            each->is_fresh = each->is_used = false;
}

void packed_free(packed_weights *all)
{
    while (all->first) {
        packed_weight *next = all->first->next;
        free(all->first);
        all->first = next;
    }
}
