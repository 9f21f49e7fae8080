#include "blocks.h"

#include <inttypes.h>

#include "sample.h"
#include "shard_list.h"

#define USUAL_SHARD_TOKENS (1 << 18)
#define USUAL_MOST_SHARDS 100000

th_status blocks_fail_size(const char *source, th_error *error)
{
    return th_fail(error, TH_INVALID, "%s: has more than 2^50 tokens", source);
}

int64_t blocks_usual_shard_tokens(int64_t tokens)
{
    int64_t needed = tokens / USUAL_MOST_SHARDS + 1;
    return needed > USUAL_SHARD_TOKENS ? needed : USUAL_SHARD_TOKENS;
}

th_status blocks_deal(block_layout *layout, const char *source, int64_t samples, int64_t block,
                      int64_t shard_tokens, th_error *error)
{
    int64_t each = (shard_tokens + block - 1) / block;
    *layout = (block_layout){block, samples, each, (samples + each - 1) / each};
    if (layout->shard_count > MOST_SHARDS)
        return th_fail(error, TH_INVALID, "%s: would be more than %s shards; raise `shard_tokens`",
                       source, grouped(MOST_SHARDS).text);
    return TH_OK;
}

th_status blocks_lay_out(block_layout *layout, const char *source, int64_t tokens, int64_t block,
                         int64_t shard_tokens, th_error *error)
{
    if (tokens <= block)
        return th_fail(error, TH_INVALID,
                       "%s: has %" PRId64 " tokens, but a `block` of %" PRId64 " needs %" PRId64,
                       source, tokens, block, block + 1);
    return blocks_deal(layout, source, (tokens - 1) / block, block, shard_tokens, error);
}

index_range blocks_samples_of(const block_layout *layout, int64_t shard)
{
    int64_t first = shard * layout->shard_samples;
    return (index_range){first, (int64_t)smaller(first + layout->shard_samples, layout->samples)};
}

/* The last item that starts at `place` or before. */
static int64_t find_holder(const int64_t *starts, size_t stride, int64_t count, int64_t place)
{
    int64_t low = 0;
    for (int64_t high = count; high - low > 1;) {
        int64_t middle = low + (high - low) / 2;
        if (*(const int64_t *)((const char *)starts + middle * stride) <= place)
            low = middle;
        else
            high = middle;
    }
    return low;
}

index_range range_find_holders(const int64_t *starts, size_t stride, int64_t count,
                               index_range wanted)
{
    return (index_range){find_holder(starts, stride, count, wanted.first),
                         find_holder(starts, stride, count, wanted.end - 1) + 1};
}

static int64_t clamp(int64_t number, int64_t most)
{
    return number < 0 ? 0 : number > most ? most : number;
}

index_range range_within(index_range wanted, int64_t start, int64_t count)
{
    return (index_range){clamp(wanted.first - start, count), clamp(wanted.end - start, count)};
}

th_status blocks_emit(const char *key, const int64_t *inputs, const int64_t *targets,
                      int64_t length, th_emit emit, void *user, th_error *error)
{
    const th_shape shape = {TH_INT64, 1, {length}};
    const th_field input = {sizeof input, .name = "input", .array = {shape, .data = inputs}};
    const th_field target = {sizeof target, .name = "target", .array = {shape, .data = targets}};
    return sample_emit_pair(key, &input, &target, emit, user, error);
}

th_status block_cutter_add(block_cutter *cutter, const int64_t *ids, int64_t count, th_error *error)
{
    while (count > 0) {
        int64_t lacking = cutter->block + 1 - (int64_t)(cutter->ids.bytes / sizeof *ids);
        int64_t taken = (int64_t)smaller(count, lacking);
        TH_TRY(bytes_append(&cutter->ids, ids, taken * sizeof *ids, error));
        ids += taken;
        count -= taken;
        if (taken < lacking)
            break;
        int64_t *held = (int64_t *)cutter->ids.data;
        char key[24];
        snprintf(key, sizeof key, "%" PRId64, cutter->sample++);
        TH_TRY(blocks_emit(key, held, held + 1, cutter->block, cutter->emit, cutter->user, error));
        held[0] = held[cutter->block];
        cutter->ids.bytes = sizeof *held;
    }
    return TH_OK;
}
