#include "stored.h"

#include <stdlib.h>
#include <string.h>

static flat_array *array_at(stored *all, int64_t place)
{
    return place == TH_PLACE_STATE ? &all->state : &all->gradients;
}

static void array_free(const devices *on, flat_array *array)
{
    for (stored_tensor *each = array->tensors, *next; each; each = next) {
        next = each->next;
        devices_release(on, each->buffers, on->count);
        free(each);
    }
    free(array->rest);
}

void stored_free(stored *all)
{
    array_free(all->on, &all->state);
    array_free(all->on, &all->gradients);
    free(all->held_values);
}

th_status stored_find(stored *all, const th_tensor *tensor, stored_tensor **found, th_error *error)
{
    const int64_t count = th_shape_count(&tensor->shape);
    stored_tensor **link = &array_at(all, tensor->place)->tensors;
    while (*link && (*link)->at + (*link)->count <= tensor->at)
        link = &(*link)->next;
    *found = *link;
    if (*link && (*link)->at < tensor->at + count)
        return (*link)->at == tensor->at && (*link)->count == count
                   ? TH_OK
                   : th_fail(error, TH_UNSUPPORTED, "two stored tensors overlap in part");
    *found = calloc(1, sizeof **found + all->on->count * sizeof(PJRT_Buffer *));
    if (!*found)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    **found = (stored_tensor){*link, tensor->at, count, tensor->shape};
    *link = *found;
    return TH_OK;
}

static th_status upload(const devices *on, stored_tensor *tensor, const float *values,
                        th_error *error)
{
    devices_release(on, tensor->buffers, on->count);
    for (uint32_t i = 0; i < on->count; i++)
        TH_TRY(devices_upload(on, i, (hlo_type){HLO_F32, tensor->shape}, values,
                              &tensor->buffers[i], error));
    return TH_OK;
}

static th_status download(const devices *on, const stored_tensor *tensor, float *values,
                          th_error *error)
{
    PJRT_Event *done;
    TH_TRY(devices_download(on, tensor->buffers[0], &tensor->shape, values, &done, error));
    return devices_await(on, &done, 1, error);
}

static th_status array_reserve(const devices *on, flat_array *array, th_error *error)
{
    if (!array->rest && !(array->rest = calloc((size_t)array->floats + 1, sizeof(float))))
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    for (stored_tensor *each = array->tensors; each; each = each->next)
        if (!each->buffers[0])
            TH_TRY(upload(on, each, array->rest + each->at, error));
    return TH_OK;
}

th_status stored_reserve(stored *all, th_error *error)
{
    TH_TRY(array_reserve(all->on, &all->state, error));
    return array_reserve(all->on, &all->gradients, error);
}

th_status stored_flush(stored *all, th_error *error)
{
    const th_status status =
        all->held_has_changed ? upload(all->on, all->held, all->held_values, error) : TH_OK;
    free(all->held_values);
    all->held = NULL;
    all->held_values = NULL;
    all->held_has_changed = false;
    return status;
}

static th_status hold(stored *all, stored_tensor *tensor, th_error *error)
{
    if (all->held == tensor)
        return TH_OK;
    TH_TRY(stored_flush(all, error));
    if (!(all->held_values = malloc((size_t)tensor->count * sizeof(float))))
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    TH_TRY(download(all->on, tensor, all->held_values, error));
    all->held = tensor;
    return TH_OK;
}

static void move(float *own, float *callers, int64_t count, bool writes)
{
    memcpy(writes ? own : callers, writes ? callers : own, (size_t)count * sizeof(float));
}

static th_status transfer_part(stored *all, stored_tensor *tensor, int64_t at, int64_t count,
                               float *values, bool writes, th_error *error)
{
    if (count == tensor->count && all->held != tensor)
        return writes ? upload(all->on, tensor, values, error)
                      : download(all->on, tensor, values, error);
    TH_TRY(hold(all, tensor, error));
    move(all->held_values + (at - tensor->at), values, count, writes);
    all->held_has_changed |= writes;
    return TH_OK;
}

static th_status transfer(stored *all, const flat_array *array, int64_t at, int64_t count,
                          float *values, bool writes, th_error *error)
{
    const int64_t end = at + count;
    for (stored_tensor *next = array->tensors; at < end; at += count, values += count) {
        while (next && next->at + next->count <= at)
            next = next->next;
        const bool is_inside = next && next->at <= at;
        const int64_t border = !next ? end : is_inside ? next->at + next->count : next->at;
        count = (border < end ? border : end) - at;
        if (is_inside)
            TH_TRY(transfer_part(all, next, at, count, values, writes, error));
        else
            move(array->rest + at, values, count, writes);
    }
    return TH_OK;
}

th_status stored_read(stored *all, uint32_t place, int64_t at, int64_t count, float *values,
                      th_error *error)
{
    return transfer(all, array_at(all, place), at, count, values, false, error);
}

th_status stored_write(stored *all, uint32_t place, int64_t at, int64_t count, const float *values,
                       th_error *error)
{
    return transfer(all, array_at(all, place), at, count, (float *)values, true, error);
}
