#include "checkpoint/variable_file.h"

#include "base/checksum.h"
#include "config/url.h"

#define PIECE_BYTES (4 * MIB)

variable_file variable_file_new(const engine *model, variable_choice choice, const json_t *metadata)
{
    const variables *all = &model->variables;
    variable_file file = {.model = model, .merges = choice.merges};
    tensor_header header = {0};
    for (int counters = 1; counters >= 0; counters--) /* the wider type first */
        for (size_t i = 0; i < all->list.count; i++) {
            const variable *each = &all->list.items[i];
            if (!choice.takes(each) || (each->role == TH_ROLE_COUNTER) != counters)
                continue;
            char *name = choice.rename ? choice.rename(model, each->name) : text_copy(each->name);
            *list_add(&file.tensors) =
                (placed_variable){each, safetensors_add(&header, name, &each->shape)};
            free(name);
        }
    file.header = safetensors_finish(&header, metadata);
    file.bytes = file.header.bytes + header.data_bytes;
    return file;
}

void variable_file_free(variable_file *file)
{
    free(file->header.data);
    free(file->tensors.items);
}

static th_status merge(const engine *model, const variable *weight, int64_t first, int64_t count,
                       float *values, th_error *error)
{
    const variable *a = &model->variables.list.items[weight->adapter], *b = a + 1;
    const int64_t of_a = th_shape_count(&a->shape);
    float *both;
    TH_TRY(memory_large((uint64_t)(of_a + th_shape_count(&b->shape)) * sizeof *both, "an adapter",
                        (void **)&both, error));
    th_status status = engine_read(model, a, both, error);
    if (status == TH_OK)
        status = engine_read(model, b, both + of_a, error);
    const lora_factors factors = {.a = both,
                                  .b = both + of_a,
                                  .rank = a->shape.dims[0],
                                  .in = a->shape.dims[1],
                                  .out = b->shape.dims[0],
                                  .scale = model->variables.lora_scale,
                                  .is_transposed = weight->is_transposed};
    if (status == TH_OK)
        lora_merge(&factors, first, count, values);
    free(both);
    return status;
}

/* The header's length, and so a range's ends, never cut a value. */
static th_status make_range(void *user, uint64_t offset, uint64_t bytes, void *into,
                            th_error *error)
{
    const variable_file *file = user;
    if (offset < file->header.bytes)
        memcpy(into, file->header.data + offset, MIN(bytes, file->header.bytes - offset));
    for (size_t i = 0; i < file->tensors.count; i++) {
        const variable *each = file->tensors.items[i].stored;
        const uint64_t start = file->header.bytes + file->tensors.items[i].start;
        const uint64_t from = MAX(start, offset);
        const uint64_t to = MIN(start + (uint64_t)th_shape_bytes(&each->shape), offset + bytes);
        if (from >= to)
            continue;
        const uint64_t size = each->role == TH_ROLE_COUNTER ? sizeof(int64_t) : sizeof(float);
        const int64_t first = (int64_t)((from - start) / size),
                      count = (int64_t)((to - from) / size);
        const variable piece = variable_piece(each, first, count);
        void *values = (char *)into + (from - offset);
        TH_TRY(engine_read(file->model, &piece, values, error));
        if (file->merges && each->adapter)
            TH_TRY(merge(file->model, each, first, count, values, error));
    }
    return TH_OK;
}

th_status variable_file_checksum(variable_file *file, uint32_t *crc32c, th_error *error)
{
    void *piece = memory_new(PIECE_BYTES);
    th_status status = TH_OK;
    *crc32c = 0;
    for (uint64_t offset = 0; offset < file->bytes && status == TH_OK; offset += PIECE_BYTES) {
        const uint64_t bytes = MIN(PIECE_BYTES, file->bytes - offset);
        status = make_range(file, offset, bytes, piece, error);
        *crc32c = checksum_crc32c(*crc32c, piece, bytes);
    }
    free(piece);
    return status;
}

th_status variable_file_store(variable_file *file, storage *stores, const char *folder,
                              const char *name, th_error *error)
{
    char *url = url_join(folder, name);
    progress_note wait = {0};
    progress_begin(&wait, "storing %s", url);
    const th_status status =
        storage_put_made(stores, url, &(producer){make_range, file}, file->bytes, error);
    progress_end(&wait);
    free(url);
    return status;
}
