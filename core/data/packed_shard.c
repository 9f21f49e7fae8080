/* The records, each a multiple of 8 bytes: a head; for the target and then each input, the
 * dimensions and the values, from a multiple of 8; the key; the names of several inputs. Then where
 * each record starts, and a tail. */
#include "data/packed_shard.h"

#include "base/checksum.h"

#include <sys/mman.h>

typedef struct array_head {
    uint8_t form;
    uint8_t type; /* 0 for a target that is absent */
    uint8_t rank;
} array_head;

typedef struct head {
    uint64_t bytes; /* of the record */
    uint8_t input_count;
    array_head arrays[]; /* the target's, then the inputs' */
} head;

typedef struct tail {
    int64_t count;
    uint32_t checksum;
    uint32_t seal; /* the CRC of all before it */
} tail;

static uint64_t aligned(uint64_t offset)
{
    return (offset + 7) & ~UINT64_C(7);
}

static uint64_t head_bytes(int input_count)
{
    return offsetof(head, arrays) + (uint64_t)(1 + input_count) * sizeof(array_head);
}

/* Returns the offset after the data, which it writes unless `into` is NULL. */
static uint64_t put(char *into, uint64_t at, const void *data, uint64_t bytes)
{
    if (into && bytes)
        memcpy(into + at, data, bytes);
    return at + bytes;
}

/* Returns the record's bytes, and writes it unless `into` is NULL. */
static uint64_t put_record(char *into, const source_record *given)
{
    const th_array *target = given->target ? &given->target->array : &(const th_array){0};
    uint64_t at = head_bytes(given->input_count);
    for (int i = 0; i <= given->input_count; i++) {
        const th_array *array = i ? &given->inputs[i - 1]->array : target;
        const th_shape *shape = &array->shape;
        const array_head about = {(uint8_t)array->form, (uint8_t)shape->type, (uint8_t)shape->rank};
        put(into, offsetof(head, arrays) + (uint64_t)i * sizeof about, &about, sizeof about);
        at = put(into, aligned(at), shape->dims, shape->rank * sizeof *shape->dims);
        at = put(into, at, array->data, shape->type ? (uint64_t)th_shape_bytes(shape) : 0);
    }
    at = put(into, at, given->key, strlen(given->key) + 1);
    for (int i = 0; given->input_count > 1 && i < given->input_count; i++) {
        const char *name = given->inputs[i]->name ? given->inputs[i]->name : "";
        at = put(into, at, name, strlen(name) + 1);
    }
    if (into) {
        ((head *)into)->bytes = aligned(at);
        ((head *)into)->input_count = (uint8_t)given->input_count;
    }
    return aligned(at);
}

uint64_t packed_shard_record_bytes(const source_record *given)
{
    return put_record(NULL, given) + sizeof(uint64_t);
}

uint64_t packed_shard_overhead(void)
{
    return sizeof(tail);
}

/* Mappings, unlike malloc's arenas, give their memory back: so the cache's limit holds. */
static th_status resize(packed_shard *records, uint64_t bytes, th_error *error)
{
    void *data = records->data ? mremap(records->data, records->mapped, bytes, MREMAP_MAYMOVE)
                               : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return th_fail(error, TH_NO_MEMORY, "no memory for a shard (%s); lower [cache] limit",
                       text_bytes(bytes).text);
    records->data = data;
    records->mapped = bytes;
    return TH_OK;
}

th_status packed_shard_add(packed_shard *records, const source_record *given, th_error *error)
{
    uint64_t end = records->bytes + put_record(NULL, given);
    if (end > records->mapped)
        TH_TRY(resize(records, MAX(MIB, 2 * end), error));
    records->bytes += put_record(records->data + records->bytes, given);
    return TH_OK;
}

static tail *tail_of(const packed_shard *records)
{
    return (tail *)(records->data + records->bytes) - 1;
}

static uint64_t *starts_of(const packed_shard *records)
{
    return (uint64_t *)tail_of(records) - tail_of(records)->count;
}

static uint32_t seal_of(const packed_shard *records)
{
    return checksum_crc32c(0, records->data, records->bytes - sizeof(uint32_t));
}

th_status packed_shard_seal(packed_shard *records, int64_t count, uint32_t checksum,
                            th_error *error)
{
    TH_TRY(
        resize(records, records->bytes + (uint64_t)count * sizeof(uint64_t) + sizeof(tail), error));
    records->bytes = records->mapped;
    *tail_of(records) = (tail){count, checksum, 0};
    uint64_t *starts = starts_of(records);
    uint64_t start = 0;
    for (int64_t i = 0; i < count; i++) {
        starts[i] = start;
        start += ((const head *)(records->data + start))->bytes;
    }
    tail_of(records)->seal = seal_of(records);
    return TH_OK;
}

bool packed_shard_is_whole(const packed_shard *records)
{
    return records->bytes >= sizeof(tail) && records->bytes % 8 == 0 &&
           tail_of(records)->seal == seal_of(records);
}

int64_t packed_shard_count(const packed_shard *records)
{
    return tail_of(records)->count;
}

uint32_t packed_shard_checksum(const packed_shard *records)
{
    return tail_of(records)->checksum;
}

record packed_shard_record(const packed_shard *records, int64_t index)
{
    const char *start = records->data + starts_of(records)[index];
    const head *first = (const head *)start;
    record found = {.input_count = first->input_count};
    uint64_t at = head_bytes(found.input_count);
    for (int i = first->arrays[0].type ? 0 : 1; i <= found.input_count; i++) {
        const array_head about = first->arrays[i];
        th_array *array = i ? &found.inputs[i - 1] : &found.target;
        *array = (th_array){{about.type, about.rank, {0}}, .form = about.form};
        memcpy(array->shape.dims, start + aligned(at), about.rank * sizeof(int64_t));
        at = aligned(at) + about.rank * sizeof(int64_t);
        array->data = start + at;
        at += (uint64_t)th_shape_bytes(&array->shape);
    }
    found.key = start + at;
    found.names = found.input_count > 1 ? strchr(found.key, 0) + 1 : NULL;
    return found;
}

void packed_shard_unmap(packed_shard *records)
{
    munmap(records->data, records->mapped);
    records->data = NULL;
    records->mapped = 0;
}

void packed_shard_move_to_heap(packed_shard *records)
{
    char *copy = malloc(records->bytes);
    if (!copy)
        return;
    memcpy(copy, records->data, records->bytes);
    packed_shard_unmap(records);
    records->data = copy;
}

void packed_shard_free(packed_shard *records)
{
    if (records->mapped)
        packed_shard_unmap(records);
    free(records->data);
    *records = (packed_shard){0};
}
