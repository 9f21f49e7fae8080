/* The records, each a multiple of 8 bytes: a head, the dimensions, the target, the input, the key.
 * Then where each starts, and a tail. */
#include "data/packed_shard.h"

#include "base/checksum.h"

#include <sys/mman.h>

typedef struct head {
    uint64_t bytes; /* of the record */
    uint8_t form;
    uint8_t type;
    uint8_t rank;
    uint8_t target_rank;
    uint32_t reserved;
} head;

typedef struct tail {
    int64_t count;
    uint32_t checksum;
    uint32_t seal; /* the CRC of all before it */
} tail;

static uint64_t own_bytes(const source_record *given)
{
    const th_shape *input = &given->input->array.shape;
    const th_shape *target = &given->target->array.shape;
    int64_t dims = (int64_t)(input->rank + target->rank) * (int64_t)sizeof(int64_t);
    int64_t key = (int64_t)strlen(given->key) + 1;
    return sizeof(head) +
           (uint64_t)round_up(dims + th_shape_bytes(target) + th_shape_bytes(input) + key, 8);
}

uint64_t packed_shard_record_bytes(const source_record *given)
{
    return own_bytes(given) + sizeof(uint64_t);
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

static char *put(char *at, const void *data, int64_t bytes)
{
    return bytes ? mempcpy(at, data, (size_t)bytes) : at;
}

th_status packed_shard_add(packed_shard *records, const source_record *given, th_error *error)
{
    const th_array *input = &given->input->array;
    const th_array *target = &given->target->array;
    const head first = {
        own_bytes(given),           (uint8_t)input->form,        (uint8_t)input->shape.type,
        (uint8_t)input->shape.rank, (uint8_t)target->shape.rank, 0};
    if (records->bytes + first.bytes > records->mapped)
        TH_TRY(resize(records, MAX(MIB, 2 * (records->bytes + first.bytes)), error));
    char *at = put(records->data + records->bytes, &first, sizeof first);
    at = put(at, input->shape.dims, first.rank * (int64_t)sizeof(int64_t));
    at = put(at, target->shape.dims, first.target_rank * (int64_t)sizeof(int64_t));
    at = put(at, target->data, th_shape_bytes(&target->shape));
    at = put(at, input->data, th_shape_bytes(&input->shape));
    put(at, given->key, (int64_t)strlen(given->key) + 1);
    records->bytes += first.bytes;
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
    const head *first = (const head *)(records->data + starts_of(records)[index]);
    const int64_t *dims = (const int64_t *)(first + 1);
    record found = {.input = {{first->type, first->rank, {0}}, .form = first->form},
                    .target.shape = {TH_INT64, first->target_rank, {0}}};
    memcpy(found.input.shape.dims, dims, first->rank * sizeof *dims);
    memcpy(found.target.shape.dims, dims + first->rank, first->target_rank * sizeof *dims);
    const int64_t *target = found.target.data = dims + first->rank + first->target_rank;
    const char *input = found.input.data = target + th_shape_count(&found.target.shape);
    found.key = input + th_shape_bytes(&found.input.shape);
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
