#include "checkpoint/snapshot.h"

#include "base/message.h"

static void lay_out_file(snapshot_layout *layout, bool optimizer, const json_t *metadata)
{
    const variables *all = layout->variables;
    file_layout *file = optimizer ? &layout->optimizer : &layout->model;
    tensor_header header = {0};
    for (int counters = 1; counters >= 0; counters--) /* the wider type first */
        for (size_t i = 0; i < all->list.count; i++) {
            const variable *each = &all->list.items[i];
            if (variable_is_optimizers(each) == optimizer && !each->in_base &&
                (each->role == TH_ROLE_COUNTER) == counters)
                layout->starts[i] = safetensors_add(&header, each->name, &each->shape);
        }
    file->header = safetensors_finish(&header, metadata);
    file->start = (uint64_t)round_up((int64_t)layout->bytes, 64);
    file->bytes = file->header.bytes + header.data_bytes;
    layout->bytes = file->start + file->bytes;
    for (size_t i = 0; i < all->list.count; i++)
        if (variable_is_optimizers(&all->list.items[i]) == optimizer)
            layout->starts[i] += file->start + file->header.bytes;
}

snapshot_layout snapshot_layout_new(const variables *all, const json_t *metadata)
{
    snapshot_layout layout = {.variables = all,
                              .starts = memory_new(all->list.count * sizeof *layout.starts)};
    lay_out_file(&layout, false, metadata);
    json_t *plain = json_pack("{ss}", "format", "pt");
    lay_out_file(&layout, true, plain);
    json_decref(plain);
    return layout;
}

void snapshot_layout_free(snapshot_layout *layout)
{
    free(layout->model.header.data);
    free(layout->optimizer.header.data);
    free(layout->starts);
    *layout = (snapshot_layout){0};
}

snapshot_layout snapshot_layout_of_model(const snapshot_layout *whole)
{
    snapshot_layout part = *whole;
    part.bytes = whole->model.start + whole->model.bytes;
    return part;
}

static bool holds(const snapshot_layout *layout, size_t index)
{
    return layout->starts[index] < layout->bytes && !layout->variables->list.items[index].in_base;
}

th_status snapshot_allocate(const snapshot_layout *layout, uint64_t touched, char **data,
                            th_error *error)
{
    TH_TRY(memory_large(layout->bytes, "a checkpoint", (void **)data, error));
    for (uint64_t at = 0; at < touched; at += 4 * KIB)
        (*data)[at] = 0;
    const file_layout *files[] = {&layout->model, &layout->optimizer};
    for (size_t i = 0; i < TH_COUNT(files); i++)
        memcpy(*data + files[i]->start, files[i]->header.data, files[i]->header.bytes);
    return TH_OK;
}

bool device_copy_prepare(device_copy *copy, const engine *model)
{
    th_error error;
    if (!copy->table && model->table->copy_create &&
        model->table->copy_create(model->backend, &copy->handle, &error) != TH_OK)
        message_warning("%s, so training waits while each checkpoint leaves it", error.message);
    copy->table = model->table;
    return copy->handle != NULL;
}

void device_copy_free(device_copy *copy)
{
    if (copy->handle)
        copy->table->copy_destroy(copy->handle);
    *copy = (device_copy){0};
}

th_status snapshot_take(const snapshot_layout *layout, const engine *model, const device_copy *copy,
                        char *data, th_error *error)
{
    for (size_t i = 0; i < layout->variables->list.count; i++) {
        const variable *each = &layout->variables->list.items[i];
        if (holds(layout, i) && (!copy || each->role == TH_ROLE_COUNTER))
            TH_TRY(engine_read(model, each, data + layout->starts[i], error));
    }
    return copy ? copy->table->copy_take(model->backend, copy->handle, error) : TH_OK;
}

th_status snapshot_fetch(const snapshot_layout *layout, const device_copy *copy, char *data,
                         th_error *error)
{
    for (size_t i = 0; i < layout->variables->list.count; i++) {
        const variable *each = &layout->variables->list.items[i];
        if (holds(layout, i) && each->role != TH_ROLE_COUNTER)
            TH_TRY(copy->table->copy_read(copy->handle, each->at, th_shape_count(&each->shape),
                                          (float *)(data + layout->starts[i]), error));
    }
    return TH_OK;
}

const variable *snapshot_find_nonfinite(const snapshot_layout *layout, const char *data)
{
    for (size_t i = 0; i < layout->variables->list.count; i++) {
        const variable *each = &layout->variables->list.items[i];
        if (holds(layout, i) && each->role != TH_ROLE_COUNTER && !each->may_be_infinite &&
            !floats_are_finite((const float *)(data + layout->starts[i]),
                               th_shape_count(&each->shape)))
            return each;
    }
    return NULL;
}
