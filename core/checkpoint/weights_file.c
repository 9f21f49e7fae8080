#include "checkpoint/weights_file.h"

#include "base/machine.h"
#include "config/url.h"
#include "graph/lora.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

#define WHOLE_BYTES (16 * MIB) /* of all the parts that are fetched whole */

/* The member that an entry gains: [its part's index, its offset in that]. */
#define PLACE_KEY "place"
/* And where it is to be merged: [the entry of A, that of B, whether it is transposed]. */
#define ADAPTER_KEY "adapter"

static size_t part_of(const json_t *tensor)
{
    return (size_t)json_integer_value(json_array_get(json_object_get(tensor, PLACE_KEY), 0));
}

static uint64_t offset_of(const json_t *tensor)
{
    return (uint64_t)json_integer_value(json_array_get(json_object_get(tensor, PLACE_KEY), 1));
}

static object_window *last_part(const weights *stored)
{
    return &stored->parts.items[stored->parts.count - 1];
}

static th_status add_part(weights *stored, storage *stores, const char *url, const uint32_t *crc32c,
                          th_error *error)
{
    uint64_t room = WHOLE_BYTES;
    for (size_t i = 0; i < stored->parts.count; i++)
        room -= MIN(room, stored->parts.items[i].end);
    TH_TRY(window_open(list_add(&stored->parts), stores, url, crc32c, room, error));
    return window_read_head(last_part(stored), SAFETENSORS_FIRST_BYTES, error);
}

static th_status add_part_in(weights *stored, storage *stores, const char *folder, const char *name,
                             const uint32_t *crc32c, th_error *error)
{
    char *url = url_join(folder, name);
    const th_status status = add_part(stored, stores, url, crc32c, error);
    if (status == TH_NOT_FOUND)
        window_close(&stored->parts.items[--stored->parts.count]);
    free(url);
    return status;
}

static th_status read_header(object_window *part, tensor_file *header, th_error *error)
{
    const uint64_t bytes = part->content.object.bytes;
    TH_TRY(window_read_head(part, safetensors_head_bytes(part->content.data, bytes), error));
    const th_status status = safetensors_open(header, part->content.data, bytes, error);
    if (status != TH_OK)
        return th_fail(error, status, "%s: %s", part->url, error->message);
    window_end_head(part, header->data_start);
    return TH_OK;
}

static th_status take_entries(weights *stored, const tensor_file *header, json_t *names,
                              th_error *error)
{
    tensor_file *file = &stored->file;
    if ((file->header_values += header->header_values) > MAX_HEADER_VALUES)
        return th_fail(error, TH_DAMAGED,
                       "%s: its shards' headers hold more than the %s values that they may have",
                       stored->url, text_number(MAX_HEADER_VALUES).text);
    if (!file->metadata)
        file->metadata = json_incref(header->metadata);
    const char *name;
    const json_t *ignored;
    json_object_foreach (names, name, ignored) {
        json_t *tensor = json_object_get(header->entries, name);
        if (!tensor)
            return th_fail(error, TH_DAMAGED,
                           "%s: lacks \"%s\", which the index puts there; fetch the index and its "
                           "shards from one revision",
                           last_part(stored)->url, text_excerpt(name).text);
        const uint64_t offset = header->data_start + safetensors_start(tensor);
        json_object_set_new(
            tensor, PLACE_KEY,
            json_pack("[II]", (json_int_t)stored->parts.count - 1, (json_int_t)offset));
        json_object_del(tensor, ADAPTER_KEY);
        json_object_set(file->entries, name, tensor);
    }
    return TH_OK;
}

/* Of the last part: those that `names` has as its keys, or with NULL all. */
static th_status take_tensors(weights *stored, json_t *names, th_error *error)
{
    tensor_file header = {0};
    th_status status = read_header(last_part(stored), &header, error);
    if (status == TH_OK)
        status = take_entries(stored, &header, names ? names : header.entries, error);
    safetensors_close(&header);
    return status;
}

static th_status take_shard(weights *stored, storage *stores, const char *name, json_t *names,
                            th_error *error)
{
    char *folder = url_parent(stored->url);
    const th_status status = add_part_in(stored, stores, folder, name, NULL, error);
    free(folder);
    if (status == TH_NOT_FOUND)
        return th_fail(error, TH_DAMAGED, "%s; it is a shard of %s, so fetch it too",
                       error->message, stored->url);
    return status == TH_OK ? take_tensors(stored, names, error) : status;
}

/* From {"weight_map": {TENSOR: SHARD}} to {SHARD: {TENSOR: null}}. */
static th_status read_index(const char *text, uint64_t bytes, json_t *shards, th_error *error)
{
    if (bytes > WHOLE_BYTES || json_count_values(text, strlen(text)) > MAX_INDEX_VALUES)
        return th_fail(error, TH_DAMAGED,
                       "is JSON, but larger than an index of shards may be: %s, and %s values",
                       text_bytes(WHOLE_BYTES).text, text_number(MAX_INDEX_VALUES).text);
    json_error_t fault;
    json_t *index = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    if (!index)
        return th_fail(error, TH_DAMAGED,
                       "is not a safetensors file, nor whole JSON: %s on line %d", fault.text,
                       fault.line);
    json_t *places = json_object_get(index, "weight_map");
    th_status status = json_object_size(places)
                           ? TH_OK
                           : th_fail(error, TH_DAMAGED,
                                     "is JSON, but has no \"weight_map\"; name a safetensors file, "
                                     "or the " WEIGHTS_INDEX " of its shards");
    const char *name;
    const json_t *place;
    json_object_foreach (places, name, place) {
        const char *file = json_is_string(place) ? json_string_value(place) : "";
        file += text_after(file, "./") ? 2 : 0;
        if (!url_name_is_safe(file)) {
            status =
                th_fail(error, TH_DAMAGED, "is damaged: it puts \"%s\" in no file of its folder",
                        text_excerpt(name).text);
            break;
        }
        if (!json_object_get(shards, file))
            json_object_set_new(shards, file, json_object());
        json_object_set_new(json_object_get(shards, file), name, json_null());
    }
    json_decref(index);
    return status;
}

/* `index` lies in the only part, whose place the shards take. */
static th_status take_shards(weights *stored, storage *stores, const char *index, th_error *error)
{
    json_t *shards = json_object();
    th_status status = read_index(index, last_part(stored)->content.object.bytes, shards, error);
    if (status != TH_OK)
        th_error_set(error, "%s: %s", stored->url, error->message);
    window_close(&stored->parts.items[--stored->parts.count]);
    const char *name;
    json_t *names;
    json_object_foreach (shards, name, names)
        if (status == TH_OK)
            status = take_shard(stored, stores, name, names, error);
    json_decref(shards);
    return status;
}

/* They lie in checkpoints/, or in a copy perhaps beside the file. Their lack is no damage: an
 * earlier checkpoint would not help. */
static th_status take_frozen(weights *stored, storage *stores, uint32_t crc32c, th_error *error)
{
    char *name = text_format(FROZEN_FORMAT, crc32c);
    char *own = url_parent(stored->url), *outer = url_parent(own);
    th_status status = add_part_in(stored, stores, outer, name, &crc32c, error);
    if (status == TH_NOT_FOUND)
        status = add_part_in(stored, stores, own, name, &crc32c, error);
    if (status == TH_NOT_FOUND)
        status =
            th_fail(error, TH_FAILED,
                    "%s: holds only what LoRA trains, and the frozen weights are missing; copy "
                    "%s from the run's checkpoints/ into %s or %s",
                    stored->url, name, own, outer);
    free(outer);
    free(own);
    free(name);
    return status == TH_OK ? take_tensors(stored, NULL, error) : status;
}

/* NULL unless it is a JSON object. A safetensors file may start with '{', but its length has zeros.
 */
static const char *find_json(const blob *content)
{
    const char *text = text_after(content->data, BYTE_ORDER_MARK);
    text = text ? text : content->data;
    bool is_text =
        strnlen(content->data, sizeof(uint64_t)) == MIN(content->object.bytes, sizeof(uint64_t));
    return is_text && text[strspn(text, " \t\r\n")] == '{' ? text : NULL;
}

static th_status fetch_file(weights *stored, storage *stores, const char *url,
                            const uint32_t *crc32c, th_error *error)
{
    *stored = (weights){.url = text_copy(url), .file.entries = json_object()};
    TH_TRY(add_part(stored, stores, url, crc32c, error));
    const char *index = find_json(&last_part(stored)->content);
    if (index)
        return take_shards(stored, stores, index, error);
    TH_TRY(take_tensors(stored, NULL, error));
    const char *frozen = json_member_text(stored->file.metadata, FROZEN_KEY);
    return frozen ? take_frozen(stored, stores, (uint32_t)strtoul(frozen, NULL, 16), error) : TH_OK;
}

th_status weights_fetch_from_folder(weights *stored, storage *stores, const char *folder,
                                    th_error *error)
{
    static const char *const names[] = {WEIGHTS_FILE, WEIGHTS_INDEX};
    th_status status = TH_NOT_FOUND;
    for (size_t i = 0; i < TH_COUNT(names) && status == TH_NOT_FOUND; i++) {
        char *url = url_join(folder, names[i]);
        th_error cause;
        weights_close(stored);
        status = fetch_file(stored, stores, url, NULL, &cause);
        if (status != TH_OK && status != TH_NOT_FOUND)
            *error = cause;
        free(url);
    }
    if (status == TH_NOT_FOUND)
        th_error_set(error, "%s, and no " WEIGHTS_FILE " or " WEIGHTS_INDEX " is below it",
                     error->message);
    return status;
}

th_status weights_fetch(weights *stored, storage *stores, const char *url, const uint32_t *crc32c,
                        th_error *error)
{
    th_status status = fetch_file(stored, stores, url, crc32c, error);
    char *name = url_name(url);
    bool may_be_folder = !text_ends_with(name, ".safetensors") && !text_ends_with(name, ".json");
    free(name);
    if (status != TH_NOT_FOUND || !may_be_folder)
        return status;
    return weights_fetch_from_folder(stored, stores, url, error);
}

void weights_close(weights *stored)
{
    safetensors_close(&stored->file);
    for (size_t i = 0; i < stored->parts.count; i++)
        window_close(&stored->parts.items[i]);
    free(stored->parts.items);
    free(stored->url);
    memset(stored, 0, sizeof *stored);
}

static th_status read_values(weights *stored, const json_t *tensor, int64_t first, int64_t count,
                             uint32_t type, void *values, th_error *error)
{
    for (; stored->passed < part_of(tensor); stored->passed++)
        TH_TRY(window_end_pass(&stored->parts.items[stored->passed], true, error));
    const uint64_t size = safetensors_value_bytes(tensor);
    const size_t converted_size = type == TH_INT64 ? sizeof(int64_t) : sizeof(float);
    for (int64_t done = 0, piece; done < count; done += piece) {
        const char *data;
        uint64_t available;
        TH_TRY(window_view(&stored->parts.items[part_of(tensor)],
                           offset_of(tensor) + (uint64_t)(first + done) * size, size, &data,
                           &available, error));
        piece = MIN(count - done, (int64_t)(available / size));
        safetensors_convert(tensor, data, piece, type, (char *)values + done * converted_size);
    }
    return TH_OK;
}

static lora_factors factors_of(const weights *stored, const json_t *adapter)
{
    const th_shape a = safetensors_shape(json_array_get(adapter, 0));
    const th_shape b = safetensors_shape(json_array_get(adapter, 1));
    const char *scale = json_member_text(stored->file.metadata, LORA_SCALE_KEY);
    return (lora_factors){.rank = a.dims[0],
                          .in = a.dims[1],
                          .out = b.dims[0],
                          .scale = scale ? strtod(scale, NULL) : NAN,
                          .is_transposed = json_is_true(json_array_get(adapter, 2))};
}

static bool is_matrix(const json_t *tensor, int64_t rows, int64_t columns)
{
    const th_shape found = safetensors_shape(tensor), wanted = {TH_FLOAT32, 2, {rows, columns}};
    return shape_equal(&found, &wanted);
}

/* An adapter that does not fit stays among the entries, and is then unexpected. */
static void take_adapter(weights *stored, const char *name, json_t *weight, bool is_transposed)
{
    json_t *entries = stored->file.entries;
    char *of_a = lora_name(name, LORA_A), *of_b = lora_name(name, LORA_B);
    json_t *a = json_object_get(entries, of_a), *b = json_object_get(entries, of_b);
    json_t *adapter = json_pack("[O?O?b]", a, b, is_transposed);
    const lora_factors of = factors_of(stored, adapter);
    if (is_matrix(a, of.rank, of.in) && is_matrix(b, of.out, of.rank) && !part_of(a) &&
        !part_of(b) &&
        is_matrix(weight, is_transposed ? of.in : of.out, is_transposed ? of.out : of.in)) {
        json_object_set(weight, ADAPTER_KEY, adapter);
        json_object_del(entries, of_a);
        json_object_del(entries, of_b);
    }
    json_decref(adapter);
    free(of_a);
    free(of_b);
}

th_status weights_merge_adapters(weights *stored, th_error *error)
{
    const char *listed_names = json_member_text(stored->file.metadata, TRANSPOSED_KEY);
    if (!listed_names)
        return TH_OK;
    pool memory = {0};
    const text_list transposed = json_parse_texts(listed_names, &memory);
    json_t *before = json_copy(stored->file.entries), *tensor;
    const char *name;
    json_object_foreach (before, name, tensor)
        if (text_ends_with(name, LORA_WEIGHT))
            take_adapter(stored, name, tensor, text_list_has(&transposed, name));
    json_decref(before);
    pool_free(&memory);
    return window_hold(&stored->parts.items[0], error); /* the adapters are read out of turn */
}

static th_status merge(weights *stored, const json_t *adapter, int64_t first, int64_t count,
                       float *values, th_error *error)
{
    lora_factors of = factors_of(stored, adapter);
    float *both;
    TH_TRY(memory_large((uint64_t)(of.rank * (of.in + of.out)) * sizeof *both, "an adapter",
                        (void **)&both, error));
    of.a = both;
    of.b = both + of.rank * of.in;
    th_status status = read_values(stored, json_array_get(adapter, 0), 0, of.rank * of.in,
                                   TH_FLOAT32, both, error);
    if (status == TH_OK)
        status = read_values(stored, json_array_get(adapter, 1), 0, of.rank * of.out, TH_FLOAT32,
                             both + of.rank * of.in, error);
    if (status == TH_OK)
        lora_merge(&of, first, count, values);
    free(both);
    return status;
}

th_status weights_read(weights *stored, const json_t *tensor, int64_t first, int64_t count,
                       uint32_t type, void *values, th_error *error)
{
    TH_TRY(read_values(stored, tensor, first, count, type, values, error));
    const json_t *adapter = json_object_get(tensor, ADAPTER_KEY);
    return adapter ? merge(stored, adapter, first, count, values, error) : TH_OK;
}

int weights_compare_places(const json_t *left, const json_t *right)
{
    if (part_of(left) != part_of(right))
        return part_of(left) < part_of(right) ? -1 : 1;
    return (offset_of(left) > offset_of(right)) - (offset_of(left) < offset_of(right));
}

th_status weights_end_pass(weights *stored, th_status status, th_error *error)
{
    for (; stored->passed < stored->parts.count; stored->passed++) {
        const th_status ended =
            window_end_pass(&stored->parts.items[stored->passed], status == TH_OK, error);
        status = status == TH_OK ? ended : status;
    }
    stored->passed = 0;
    return status;
}

th_status weights_hold(weights *stored, th_error *error)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < stored->parts.count; i++)
        bytes += stored->parts.items[i].content.object.bytes;
    if (bytes > machine_memory() / 2)
        return th_fail(error, TH_NO_MEMORY, "%s: its %s take more than half of the memory",
                       stored->url, text_bytes(bytes).text);
    for (size_t i = 0; i < stored->parts.count; i++)
        TH_TRY(window_hold(&stored->parts.items[i], error));
    return TH_OK;
}
