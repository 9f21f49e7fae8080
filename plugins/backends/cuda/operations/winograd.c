/* 3x3 convolutions by Winograd's method: tiles go to planes, each plane has a product of cuBLAS,
 * and the results go back. Large tiles save more and round more. That would flip ReLUs in the
 * forward pass, so only the gradients get them. */
#include "operations/layers.h"

/* A weight's gradient is a long sum with a small result, which is split to fill the GPU. */
#define WANTED_RESULTS (INT64_C(1) << 20)
#define FEWEST_SPLIT_TILES 64
#define MOST_SPLITS 64

/* The tiles cover y, or for x's gradient x. They are yet without an image. */
static tiling tiles_of(const window *w, enum convolution_result result)
{
    const int64_t height = result == COMPUTES_X ? w->rows.input : w->rows.output;
    const int64_t width = result == COMPUTES_X ? w->columns.input : w->columns.output;
    tiling made = {.side = result == COMPUTES_Y || height * width < 16 ? 2 : 4,
                   .batch = w->batch,
                   .splits = 1};
    made.tile_rows = divided_up(height, made.side);
    made.tile_columns = divided_up(width, made.side);
    made.plane_tiles = made.batch * made.tile_rows * made.tile_columns;
    return made;
}

static int64_t planes_of(const tiling *tiles)
{
    return (int64_t)(tiles->side + 2) * (tiles->side + 2);
}

int64_t winograd_elements(const window *sizes, enum convolution_result result)
{
    const tiling tiles = tiles_of(sizes, result);
    const int64_t inputs = sizes->input_channels, outputs = sizes->output_channels;
    const int64_t most = inputs > outputs ? inputs : outputs;
    return planes_of(&tiles) * most * (tiles.plane_tiles > most ? tiles.plane_tiles : most);
}

static tiling with_planes(builder *b, tiling tiles)
{
    tiles.planes = builder_scratch(
        b, planes_of(&tiles) * tiles.splits * tiles.plane_tiles * tiles.channels, ELEMENT_FP32);
    return tiles;
}

static tiling tiles_of_x(builder *b, const layer *job, tiling tiles)
{
    const window *w = &job->sizes;
    const bool is_result = job->result == COMPUTES_X;
    tiles.image = job->x;
    tiles.transform = is_result ? TILES_TO_OUTPUT : TILES_OF_INPUT;
    tiles.height = w->rows.input;
    tiles.width = w->columns.input;
    tiles.channels = w->input_channels;
    tiles.top = is_result ? 0 : -w->rows.padding;
    tiles.left = is_result ? 0 : -w->columns.padding;
    return with_planes(b, tiles);
}

/* x's gradient is a convolution of y's with the flipped weight. */
static tiling tiles_of_y(builder *b, const layer *job, tiling tiles)
{
    static const uint32_t transforms[] = {[COMPUTES_X] = TILES_OF_INPUT,
                                          [COMPUTES_WEIGHT] = TILES_OF_GRADIENT,
                                          [COMPUTES_Y] = TILES_TO_OUTPUT};
    const window *w = &job->sizes;
    tiles.image = job->y;
    tiles.transform = transforms[job->result];
    tiles.height = w->rows.output;
    tiles.width = w->columns.output;
    tiles.channels = w->output_channels;
    tiles.top = job->result == COMPUTES_X ? w->rows.padding - 2 : 0;
    tiles.left = job->result == COMPUTES_X ? w->columns.padding - 2 : 0;
    return with_planes(b, tiles);
}

static tiling tiles_of_weight(builder *b, const layer *job, uint32_t side, uint32_t splits)
{
    const bool is_result = job->result == COMPUTES_WEIGHT;
    const uint32_t windows = job->sizes.output_channels * job->sizes.input_channels;
    return with_planes(
        b, (tiling){.image = is_result ? tensor_write(b, job->weight_id, PLAIN, ELEMENT_FP32)
                                       : tensor_read(b, job->weight_id, PLAIN, ELEMENT_FP32),
                    .transform = is_result ? TILES_TO_WEIGHT_GRADIENT : TILES_OF_WEIGHT,
                    .side = side,
                    .batch = windows,
                    .height = 3,
                    .width = 3,
                    .channels = 1,
                    .tile_rows = 1,
                    .tile_columns = 1,
                    .plane_tiles = windows,
                    .splits = splits,
                    .is_flipped = job->result == COMPUTES_X});
}

static uint32_t splits_of(const layer *job, const tiling *tiles)
{
    const int64_t results =
        planes_of(tiles) * job->sizes.input_channels * job->sizes.output_channels;
    uint32_t splits = 1;
    while (job->result == COMPUTES_WEIGHT && splits < MOST_SPLITS &&
           splits * results < WANTED_RESULTS &&
           tiles->plane_tiles >= 2 * splits * FEWEST_SPLIT_TILES)
        splits *= 2;
    return splits;
}

void layer_by_winograd(builder *b, const layer *job)
{
    tiling tiles = tiles_of(&job->sizes, job->result);
    const uint32_t splits = splits_of(job, &tiles), rows = divided_up(tiles.plane_tiles, splits);
    tiles.plane_tiles = splits * rows;
    const tiling all[] = {[COMPUTES_X] = tiles_of_x(b, job, tiles),
                          [COMPUTES_WEIGHT] = tiles_of_weight(b, job, tiles.side, splits),
                          [COMPUTES_Y] = tiles_of_y(b, job, tiles)};
    if (job->result != COMPUTES_WEIGHT)
        builder_prepare(b, job->weight_id, &tiling_method, &all[COMPUTES_WEIGHT]);
    if (job->result != COMPUTES_X)
        builder_emit(b, &tiling_method, &all[COMPUTES_X]);
    if (job->result != COMPUTES_Y)
        builder_emit(b, &tiling_method, &all[COMPUTES_Y]);
    layer_multiply(b, job->result,
                   (layer_product){all[COMPUTES_X].planes, all[COMPUTES_WEIGHT].planes,
                                   all[COMPUTES_Y].planes, rows, job->sizes.input_channels,
                                   job->sizes.output_channels, planes_of(&tiles) * splits});
    builder_emit(b, &tiling_method, &all[job->result]);
}
