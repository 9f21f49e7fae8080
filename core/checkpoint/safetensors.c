#include "checkpoint/safetensors.h"

#include "ir/shapes.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

#define METADATA "__metadata__"
#define LENGTH_BYTES 8

enum dtype {
    F32,
    F16,
    BF16,
    F64,
    I64
};

static const struct {
    const char *name;
    int64_t bytes;
} dtypes[] = {[F32] = {"F32", 4},
              [F16] = {"F16", 2},
              [BF16] = {"BF16", 2},
              [F64] = {"F64", 8},
              [I64] = {"I64", 8}};

uint64_t safetensors_add(tensor_header *header, const char *name, const th_shape *shape)
{
    if (!header->entries)
        header->entries = json_object();
    json_t *dims = json_array();
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        json_array_append_new(dims, json_integer(shape->dims[axis]));
    uint64_t start = header->data_bytes;
    header->data_bytes += (uint64_t)th_shape_bytes(shape);
    json_object_set_new(header->entries, name,
                        json_pack("{ss so s[II]}", "dtype",
                                  dtypes[shape->type == TH_INT64 ? I64 : F32].name, "shape", dims,
                                  "data_offsets", (json_int_t)start,
                                  (json_int_t)header->data_bytes));
    return start;
}

buffer safetensors_finish(tensor_header *header, const json_t *metadata)
{
    json_t *all = json_pack("{so}", METADATA, json_deep_copy(metadata));
    json_object_update(all, header->entries);
    json_decref(header->entries);
    header->entries = NULL;
    char *text = json_dumps(all, JSON_COMPACT);
    json_decref(all);
    uint64_t length = (uint64_t)round_up((int64_t)strlen(text) + LENGTH_BYTES, 64) - LENGTH_BYTES;
    buffer result = {0};
    buffer_add(&result, &length, LENGTH_BYTES);
    buffer_print(&result, "%-*s", (int)length, text);
    free(text);
    return result;
}

/* -1 for one that the host does not read. */
static int find_dtype(const json_t *entry)
{
    const char *name = json_member_text(entry, "dtype");
    for (size_t i = 0; name && i < TH_COUNT(dtypes); i++)
        if (text_equal(name, dtypes[i].name))
            return (int)i;
    return -1;
}

static int64_t data_offset(const json_t *entry, size_t which)
{
    const json_t *offset = json_array_get(json_object_get(entry, "data_offsets"), which);
    return json_is_integer(offset) ? json_integer_value(offset) : -1;
}

th_shape safetensors_shape(const json_t *entry)
{
    const json_t *dims = json_object_get(entry, "shape");
    int dtype = find_dtype(entry);
    th_shape shape = {dtype == I64 ? TH_INT64 : TH_FLOAT32, (uint32_t)json_array_size(dims), {0}};
    for (uint32_t axis = 0; axis < MIN(shape.rank, TH_MAX_RANK); axis++)
        shape.dims[axis] = json_integer_value(json_array_get(dims, axis));
    th_error ignored;
    if (dtype < 0 || shape_check(&shape, &ignored) != TH_OK)
        shape.type = 0;
    return shape;
}

static th_status check_entries(const tensor_file *file, uint64_t data_bytes, th_error *error)
{
    uint64_t covered = 0;
    const char *name;
    const json_t *entry;
    json_object_foreach (file->entries, name, entry) {
        int64_t start = data_offset(entry, 0);
        int64_t end = data_offset(entry, 1);
        th_shape shape = safetensors_shape(entry);
        if (start < 0 || end < start || !json_is_array(json_object_get(entry, "shape")) ||
            (shape.type && end - start != th_shape_count(&shape) * dtypes[find_dtype(entry)].bytes))
            return th_fail(error, TH_DAMAGED,
                           "is damaged: the shape, type and offsets of \"%s\" do not agree",
                           text_excerpt(name).text);
        if ((uint64_t)end > data_bytes)
            return th_fail(error, TH_DAMAGED, "is truncated: it ends inside \"%s\"; copy it again",
                           text_excerpt(name).text);
        covered += (uint64_t)(end - start);
    }
    if (covered != data_bytes)
        return th_fail(error, TH_DAMAGED, "is damaged: its tensors do not add up to its length");
    return TH_OK;
}

/* Each class or word that the metadata lists has weights of its own, of two bytes at least. */
static th_status check_metadata(const tensor_file *file, uint64_t data_bytes, th_error *error)
{
    const char *name;
    const json_t *member;
    json_object_foreach (file->metadata, name, member) {
        size_t values = json_count_values(json_string_value(member), json_string_length(member));
        if (values > MAX_HEADER_VALUES + data_bytes / 2)
            return th_fail(
                error, TH_DAMAGED,
                "is damaged: its metadata \"%s\" lists %s items, far more than it has weights",
                text_excerpt(name).text, text_number((int64_t)values).text);
    }
    return TH_OK;
}

/* The lines of Python stand alone, so that they can be pasted at a prompt. */
static th_status refuse_foreign(const char *bytes, uint64_t count, th_error *error)
{
    static const char pointer[] = "version https://git-lfs";
    if (count >= strlen(pointer) && memcmp(bytes, pointer, strlen(pointer)) == 0)
        return th_fail(error, TH_DAMAGED,
                       "is a Git LFS pointer, not the weights; run `git lfs pull`");
    if (count < 4 || (memcmp(bytes, "PK\3\4", 4) != 0 && bytes[0] != '\x80'))
        return th_fail(error, TH_DAMAGED, "is not a safetensors file");
    return th_fail(
        error, TH_DAMAGED,
        "is not a safetensors file, but seems to be PyTorch's own; convert it in Python:\n"
        "  import argparse, safetensors.torch, torch\n"
        "  torch.serialization.add_safe_globals([argparse.Namespace])\n"
        "  saved = torch.load(\"in.pt\", map_location=\"cpu\", weights_only=True)\n"
        "  found = [*map(saved.get, \"state_dict model_state_dict model_state model module "
        "net\".split()), saved]\n"
        "  state = next(each for each in found if isinstance(each, dict))\n"
        "  weights = {k: t.contiguous().clone() for k, t in state.items() if torch.is_tensor(t)}\n"
        "  safetensors.torch.save_file(weights, \"out.safetensors\")");
}

uint64_t safetensors_head_bytes(const char *first, uint64_t count)
{
    uint64_t length = 0;
    if (count > LENGTH_BYTES && first[LENGTH_BYTES] == '{')
        memcpy(&length, first, LENGTH_BYTES);
    const uint64_t claimed = length > MAX_HEADER_BYTES ? 0 : LENGTH_BYTES + length;
    return MIN(count, MAX(claimed, SAFETENSORS_FIRST_BYTES));
}

th_status safetensors_open(tensor_file *file, const char *head, uint64_t count, th_error *error)
{
    *file = (tensor_file){0};
    if (count <= LENGTH_BYTES || head[LENGTH_BYTES] != '{')
        return refuse_foreign(head, count, error);
    uint64_t length;
    memcpy(&length, head, LENGTH_BYTES);
    if (length > MAX_HEADER_BYTES)
        return th_fail(error, TH_DAMAGED, "is damaged: its header claims %s, and may have %s",
                       text_bytes(length).text, text_bytes(MAX_HEADER_BYTES).text);
    if (length > count - LENGTH_BYTES)
        return th_fail(error, TH_DAMAGED, "is truncated: it ends inside its header; copy it again");
    file->header_values = json_count_values(head + LENGTH_BYTES, length);
    if (file->header_values > MAX_HEADER_VALUES)
        return th_fail(error, TH_DAMAGED, "is damaged: its header holds %s values, and may have %s",
                       text_number((int64_t)file->header_values).text,
                       text_number(MAX_HEADER_VALUES).text);
    json_error_t fault;
    file->entries = json_loadb(head + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &fault);
    if (!file->entries)
        return th_fail(error, TH_DAMAGED, "is damaged: its header is no JSON: %s", fault.text);
    file->metadata = json_incref(json_object_get(file->entries, METADATA));
    json_object_del(file->entries, METADATA);
    file->data_start = LENGTH_BYTES + length;
    TH_TRY(check_metadata(file, count - LENGTH_BYTES - length, error));
    return check_entries(file, count - LENGTH_BYTES - length, error);
}

void safetensors_close(tensor_file *file)
{
    json_decref(file->entries);
    json_decref(file->metadata);
    *file = (tensor_file){0};
}

static float widen(enum dtype dtype, const char *from)
{
    if (dtype == F64) {
        double wide;
        memcpy(&wide, from, sizeof wide);
        return (float)wide;
    }
    if (dtype == I64) {
        int64_t whole;
        memcpy(&whole, from, sizeof whole);
        return (float)whole;
    }
    uint16_t half;
    memcpy(&half, from, sizeof half);
    if (dtype == BF16) {
        uint32_t bits = (uint32_t)half << 16;
        float value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    int exponent = half >> 10 & 31;
    int fraction = half & 1023;
    float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                 : exponent == 0 ? ldexpf((float)fraction, -24)
                                 : ldexpf((float)(fraction + 1024), exponent - 25);
    return half >> 15 ? -size : size;
}

uint64_t safetensors_start(const json_t *entry)
{
    return (uint64_t)data_offset(entry, 0);
}

uint64_t safetensors_value_bytes(const json_t *entry)
{
    return (uint64_t)dtypes[find_dtype(entry)].bytes;
}

void safetensors_convert(const json_t *entry, const char *from, int64_t count, uint32_t type,
                         void *values)
{
    enum dtype dtype = find_dtype(entry);
    if (dtype == F32 || type == TH_INT64)
        memcpy(values, from, (size_t)(count * dtypes[dtype].bytes));
    else
        for (int64_t i = 0; i < count; i++)
            ((float *)values)[i] = widen(dtype, from + i * dtypes[dtype].bytes);
}

bool floats_are_finite(const float *values, int64_t count)
{
    uint32_t carries = 0; /* an exponent of all ones carries into the sign */
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        carries |= (bits & 0x7F800000U) + 0x00800000U;
    }
    return !(carries >> 31);
}
