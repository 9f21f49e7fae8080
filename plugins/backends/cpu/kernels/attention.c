/* Attention, on a tile of queries at a time and only the keys that it may see. The backward pass
 * scores them again, so nothing is kept between the two. */
#include "tiles.h"

#include <float.h>

enum {
    PASS_DEPTH = 128 /* of a strip, which then stays in the first cache */
};

/* A matrix, as `strips_fill` leaves it. */
typedef struct stripped {
    float *strips;
    int64_t depth;
} stripped;

/* The parts of the scratch memory, in order. Forward it ends before KEYS. */
enum {
    KEYS_ACROSS,
    VALUES,
    SHARES,
    FACTORS,
    KEYS,
    TILE,
    SLOPES,
    SUMS,
    END
};

typedef struct desk {
    stripped keys_across, values; /* the first is transposed, and backward the second too */
    float *shares, *factors;      /* a tile's rows, and dropout's for one row */
    int64_t stride;               /* of those rows */
    stripped keys, tile;
    float *slopes, *sums; /* the shares' gradient; those of the keys and of the values */
} desk;

/* An odd number of lines, so that the rows spread over the cache. */
static int64_t stride_for(const attention_sizes *size)
{
    return (divide_up(size->keys, LINE_FLOATS) | 1) * LINE_FLOATS;
}

static int64_t start_of(const attention_sizes *size, bool is_backward, int part)
{
    const int64_t d = size->key_width, e = size->value_width, keys = size->keys;
    const int64_t floats[END] = {[KEYS_ACROSS] = d * round_up(keys, STRIP),
                                 [VALUES] = is_backward ? e * round_up(keys, STRIP)
                                                        : keys * round_up(e, STRIP),
                                 [SHARES] = QUERY_TILE * stride_for(size),
                                 [FACTORS] = stride_for(size),
                                 [KEYS] = keys * round_up(d, STRIP),
                                 [TILE] = QUERY_TILE * round_up(larger(d, e), STRIP),
                                 [SLOPES] = QUERY_TILE * stride_for(size),
                                 [SUMS] = keys * (d + e)};
    int64_t start = 0;
    for (int i = 0; i < (is_backward ? part : smaller(part, KEYS)); i++)
        start += round_up(floats[i], LINE_FLOATS);
    return start;
}

static int64_t scratch_floats(const attention_sizes *size, bool is_backward)
{
    return start_of(size, is_backward, END);
}

static desk desk_of(const attention_sizes *size, bool is_backward, float *scratch)
{
    float *at[END];
    for (int part = 0; part < END; part++)
        at[part] = scratch + start_of(size, is_backward, part);
    return (desk){{at[KEYS_ACROSS], size->key_width},
                  {at[VALUES], is_backward ? size->value_width : size->keys},
                  at[SHARES],
                  at[FACTORS],
                  stride_for(size),
                  {at[KEYS], size->keys},
                  {at[TILE], QUERY_TILE},
                  at[SLOPES],
                  at[SUMS]};
}

/* `job` has all but its b. Only its addend may be c. */
static void multiply(dense_product job, stripped b)
{
    const int64_t row_stride = job.a.transposed ? 1 : job.a.stride;
    for (int64_t column = 0; column < job.columns; column += STRIP)
        for (int64_t d = 0; d < job.depth; d += PASS_DEPTH)
            VARIANT(tiles_multiply)
    (&(tiling){job.rows, smaller(job.columns - column, STRIP), smaller(job.depth - d, PASS_DEPTH),
               factor_from(job.a, 0, d).values, row_stride, job.a.transposed ? job.a.stride : 1,
               TILE_ROWS * row_stride, b.strips + column * b.depth + d * STRIP, .c = job.c + column,
               .addend = d || job.addend ? job.c + column : NULL, .c_stride = job.c_stride});
}

typedef struct query_tile {
    int64_t head, first, rows;
    int64_t keys; /* that any of its queries sees */
    int64_t at;   /* of its first row among the sample's [T, H] */
} query_tile;

/* False past the last. */
static bool find_tile(const attention_job *job, int64_t index, query_tile *found)
{
    const attention_sizes *size = job->size;
    const int64_t tiles = divide_up(size->queries, QUERY_TILE);
    const int64_t group = size->heads / size->key_heads;
    const span rows = span_piece(size->queries, index % tiles, QUERY_TILE);
    const int64_t head = job->key_head * group + index / tiles;
    *found = (query_tile){head, rows.begin, span_length(rows),
                          size->is_causal ? smaller(rows.end, size->keys) : size->keys,
                          rows.begin * size->heads + head};
    return index < group * tiles;
}

static factor tile_rows(const attention_job *job, query_tile tile, const float *of, int64_t width)
{
    return (factor){of + tile.at * width, job->size->heads * width, false};
}

static factor head_rows(const attention_job *job, const float *of, int64_t width, bool transposed)
{
    return (factor){of + job->key_head * width, job->size->key_heads * width, transposed};
}

/* Turns a row of products into powers of e, with zeros up to the tile's last vector, and returns
 * the inverse of their sum. */
static float soften(const attention_job *job, query_tile tile, int64_t row, float *scores)
{
    const attention_sizes *size = job->size;
    const int64_t *strides = size->mask_strides, asking = tile.first + row;
    const int64_t seen = size->is_causal ? smaller(asking + 1, tile.keys) : tile.keys;
    const float *mask = job->mask ? job->mask + tile.head * strides[1] + asking * strides[2] : NULL;
    const float scale = size->scale;
    vector highest = splat(mask ? -FLT_MAX : -INFINITY), total = {0};
    for (int64_t s = 0; s < seen; s += LANES) {
        vector score = load(scores + s) * scale;
        if (mask)
            score += strides[3] ? load_some(mask + s, seen - s, 0) : splat(*mask);
        score = first_lanes_or(score, seen - s, -INFINITY);
        store(scores + s, score);
        highest = choose(score > highest, score, highest);
    }
    const float top = highest_lane(highest);
    int64_t s = 0;
    for (; s < seen; s += LANES) {
        const vector power = exponential(load(scores + s) - top);
        store(scores + s, power);
        total += power;
    }
    for (; s < tile.keys; s += LANES)
        store(scores + s, splat(0));
    const float sum = total_of(total);
    return sum == 0 ? 0 : 1 / sum;
}

/* Asks for a row of what the tile will write, and of what the next will read. */
static void fetch_rows(const attention_job *job, query_tile tile, int64_t row)
{
    const attention_sizes *size = job->size;
    const int64_t here = tile.at + row * size->heads, next = here + QUERY_TILE * size->heads;
    for (int64_t i = 0; i < size->key_width; i += LINE_FLOATS) {
        fetch(job->query, next * size->key_width + i);
        if (job->dquery)
            fetch(job->dquery, here * size->key_width + i);
    }
    for (int64_t i = 0; i < size->value_width; i += LINE_FLOATS)
        fetch(job->y, (job->dquery ? next : here) * size->value_width + i);
}

/* NULL without dropout. */
static const float *draw_row(const attention_job *job, const desk *on, query_tile tile, int64_t row)
{
    const int64_t first = (tile.head * job->size->queries + tile.first + row) * job->size->keys;
    if (job->draws)
        VARIANT(pointwise).draw(on->factors, job->draws, first, round_up(tile.keys, LANES));
    return job->draws ? on->factors : NULL;
}

static void score(const attention_job *job, const desk *on, query_tile tile)
{
    const int64_t width = job->size->key_width;
    multiply((dense_product){tile.rows, tile.keys, width, tile_rows(job, tile, job->query, width),
                             .c = on->shares, .c_stride = on->stride},
             on->keys_across);
}

static void forward(const attention_job *job)
{
    const attention_sizes *size = job->size;
    const int64_t d = size->key_width, e = size->value_width;
    const desk on = desk_of(size, false, job->scratch);
    VARIANT(strips_fill)(on.keys_across.strips, head_rows(job, job->key, d, true), d, size->keys);
    VARIANT(strips_fill)(on.values.strips, head_rows(job, job->value, e, false), size->keys, e);
    query_tile tile;
    for (int64_t index = job->part; find_tile(job, index, &tile); index += job->parts) {
        score(job, &on, tile);
        for (int64_t row = 0; row < tile.rows; row++) {
            float *shares = on.shares + row * on.stride;
            fetch_rows(job, tile, row);
            const float inverse = soften(job, tile, row, shares);
            const float *kept = draw_row(job, &on, tile, row);
            for (int64_t s = 0; s < tile.keys; s += LANES)
                store(shares + s,
                      load(shares + s) * (kept ? load(kept + s) * inverse : splat(inverse)));
        }
        multiply((dense_product){tile.rows,
                                 e,
                                 tile.keys,
                                 {on.shares, on.stride, false},
                                 .c = job->y + tile.at * e,
                                 .c_stride = size->heads * e},
                 on.values);
    }
}

/* From a row of products, and the gradient of its shares after dropout, to those shares and the
 * products' gradient. */
static void turn_back(const attention_job *job, const desk *on, query_tile tile, int64_t row)
{
    float *shares = on->shares + row * on->stride, *slopes = on->slopes + row * on->stride;
    fetch_rows(job, tile, row);
    const float inverse = soften(job, tile, row, shares), scale = job->size->scale;
    const float *kept = draw_row(job, on, tile, row);
    vector total = {0};
    for (int64_t s = 0; s < tile.keys; s += LANES) {
        vector slope = first_lanes_or(load(slopes + s), tile.keys - s, 0);
        slope = kept ? slope * load(kept + s) : slope;
        store(slopes + s, slope);
        total += slope * load(shares + s);
    }
    const float mean = total_of(total) * inverse;
    for (int64_t s = 0; s < tile.keys; s += LANES) {
        const vector share = load(shares + s) * inverse;
        store(slopes + s, share * (load(slopes + s) - mean) * scale);
        store(shares + s, kept ? share * load(kept + s) : share);
    }
}

/* sums [keys, width] += the transpose of `weights`, which are a tile's rows, times `rows` */
static void add_by_key(const desk *on, query_tile tile, float *sums, const float *weights,
                       factor rows, int64_t width)
{
    VARIANT(strips_fill)(on->tile.strips, rows, tile.rows, width);
    multiply((dense_product){tile.keys,
                             width,
                             tile.rows,
                             {weights, on->stride, true},
                             .c = sums,
                             .c_stride = width,
                             .addend = sums},
             (stripped){on->tile.strips, tile.rows});
}

static void give_sums(const attention_job *job, float *to, const float *sums, int64_t width)
{
    for (int64_t s = 0; to && s < job->size->keys; s++)
        memcpy(to + (s * job->size->key_heads + job->key_head) * width, sums + s * width,
               width * sizeof *sums);
}

static void backward(const attention_job *job)
{
    const attention_sizes *size = job->size;
    const int64_t d = size->key_width, e = size->value_width, keys = size->keys;
    const desk on = desk_of(size, true, job->scratch);
    VARIANT(strips_fill)(on.keys_across.strips, head_rows(job, job->key, d, true), d, keys);
    VARIANT(strips_fill)(on.keys.strips, head_rows(job, job->key, d, false), keys, d);
    VARIANT(strips_fill)(on.values.strips, head_rows(job, job->value, e, true), e, keys);
    memset(on.sums, 0, keys * (d + e) * sizeof *on.sums);
    query_tile tile;
    for (int64_t index = job->part; find_tile(job, index, &tile); index += job->parts) {
        const factor dy = tile_rows(job, tile, job->y, e);
        score(job, &on, tile);
        multiply(
            (dense_product){tile.rows, tile.keys, e, dy, .c = on.slopes, .c_stride = on.stride},
            on.values);
        for (int64_t row = 0; row < tile.rows; row++)
            turn_back(job, &on, tile, row);
        if (job->dvalue)
            add_by_key(&on, tile, on.sums + keys * d, on.shares, dy, e);
        if (job->dkey)
            add_by_key(&on, tile, on.sums, on.slopes, tile_rows(job, tile, job->query, d), d);
        if (job->dquery)
            multiply((dense_product){tile.rows,
                                     d,
                                     tile.keys,
                                     {on.slopes, on.stride, false},
                                     .c = job->dquery + tile.at * d,
                                     .c_stride = size->heads * d},
                     on.keys);
    }
    give_sums(job, job->dkey, on.sums, d);
    give_sums(job, job->dvalue, on.sums + keys * d, e);
}

const attention_kernels VARIANT(attention) = {scratch_floats, forward, backward};
