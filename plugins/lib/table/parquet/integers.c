#include "integers.h"

enum {
    MOST_BLOCK_VALUES = 1 << 24
};

uint64_t packed_next(packed_bits *packed)
{
    uint64_t first = packed->bit / 8, shift = packed->bit % 8, width = packed->width;
    uint64_t bytes = (shift + width + 7) / 8;
    if (first + bytes > packed->bytes.left) {
        cursor_fail(&packed->bytes);
        return 0;
    }
    packed->bit += width;
    const uint8_t *at = packed->bytes.at + first;
    uint64_t number = little_endian(at, smaller(bytes, 8)) >> shift;
    if (bytes > 8)
        number |= (uint64_t)at[8] << (64 - shift);
    return width == 64 ? number : number & ((UINT64_C(1) << width) - 1);
}

run_reader runs_open(cursor in, uint32_t width)
{
    if (width > 32)
        cursor_fail(&in);
    return (run_reader){in, .packed.width = in.failed ? 0 : width};
}

/* Some writers leave out the padding of the last packed run. */
static void begin_run(run_reader *runs)
{
    uint64_t head = cursor_varint(&runs->in), count = head >> 1;
    uint32_t width = runs->packed.width;
    if (count == 0 || count > UINT32_MAX)
        cursor_fail(&runs->in);
    runs->is_packed = head & 1;
    runs->left = runs->in.failed ? 1 : runs->is_packed ? count * 8 : count;
    if (runs->is_packed)
        runs->packed =
            (packed_bits){cursor_take(&runs->in, smaller(count * width, runs->in.left)), 0, width};
    else
        runs->repeated = cursor_number(&runs->in, (width + 7) / 8);
}

uint32_t runs_next(run_reader *runs)
{
    if (runs->left == 0)
        begin_run(runs);
    runs->left--;
    if (!runs->is_packed)
        return runs->repeated;
    uint32_t number = packed_next(&runs->packed);
    if (runs->packed.bytes.failed)
        cursor_fail(&runs->in);
    return number;
}

delta_reader deltas_open(cursor in)
{
    delta_reader deltas = {0};
    uint64_t block_values = cursor_varint(&in);
    deltas.miniblocks = cursor_varint(&in);
    deltas.left = cursor_varint(&in);
    deltas.value = (uint64_t)cursor_zigzag(&in);
    deltas.miniblock_values = deltas.miniblocks ? block_values / deltas.miniblocks : 0;
    if (block_values > MOST_BLOCK_VALUES || deltas.miniblock_values == 0 ||
        deltas.miniblock_values % 8 != 0)
        cursor_fail(&in);
    deltas.in = in;
    return deltas;
}

static void begin_miniblock(delta_reader *deltas)
{
    cursor *in = &deltas->in;
    if (deltas->widths.left == 0) {
        deltas->least_delta = (uint64_t)cursor_zigzag(in);
        deltas->widths = cursor_take(in, deltas->miniblocks);
    }
    uint32_t width = cursor_number(&deltas->widths, 1);
    if (width > 64)
        cursor_fail(in);
    cursor bytes = cursor_take(in, smaller(deltas->miniblock_values * width / 8, in->left));
    deltas->packed = (packed_bits){bytes, 0, in->failed ? 0 : width};
    deltas->packed_left = deltas->miniblock_values;
}

uint64_t deltas_next(delta_reader *deltas)
{
    if (deltas->left == 0)
        cursor_fail(&deltas->in);
    if (deltas->in.failed)
        return 0;
    deltas->left--;
    if (!deltas->has_begun) {
        deltas->has_begun = true;
        return deltas->value;
    }
    if (deltas->packed_left == 0)
        begin_miniblock(deltas);
    deltas->packed_left--;
    deltas->value += deltas->least_delta + packed_next(&deltas->packed);
    if (deltas->packed.bytes.failed)
        cursor_fail(&deltas->in);
    return deltas->value;
}

cursor deltas_rest(delta_reader deltas)
{
    for (uint64_t done = 1; done < deltas.left && !deltas.in.failed;
         done += deltas.miniblock_values)
        begin_miniblock(&deltas);
    return deltas.in;
}
