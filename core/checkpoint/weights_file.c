#include "checkpoint/weights_file.h"

#include "base/machine.h"
#include "config/url.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

#define WHOLE_BYTES (16 * MIB) /* of all the parts that are fetched whole */

/* The member that an entry gains: [its part's index, its offset in that]. */
#define PLACE_KEY "place"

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
    char *url = url_join(folder, name);
    const th_status status = add_part(stored, stores, url, NULL, error);
    free(url);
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
    return index ? take_shards(stored, stores, index, error) : take_tensors(stored, NULL, error);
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
    *stored = (weights){0};
}

th_status weights_read(weights *stored, const json_t *tensor, int64_t first, int64_t count,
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
