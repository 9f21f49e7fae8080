/* Runs a region (ir/regions.h): a tile of positions at a time goes through all its instructions. */
#include "operations.h"
#include "region_walk.h"

#include <math.h>

enum {
    FIRST_STORE = REGION_MOST_LOADS,           /* operands: the loads, the stores, and then */
    TOTALS = FIRST_STORE + REGION_MOST_STORES, /* a reduction's doubles */
};

typedef struct region_job {
    region of;
    int64_t piece_positions;                 /* of each of the step's `samples` */
    int64_t piece_results;                   /* likewise; 0 where all pieces add to the same */
    int64_t piece_floats[REGION_MOST_LOADS]; /* of a load that is read in slices; else 0 */
    bool is_integer[REGION_MOST_LOADS];
    bool is_dense[REGION_MOST_LOADS];  /* its elements lie in the order of the positions */
    bool is_single[REGION_MOST_LOADS]; /* it is the same at all */
} region_job;

static void fill(const frame *at, float *to, const float *with, int64_t count)
{
    at->kernels->movement->copy(to, 0, &(rectangle){with, 1, count, 0, 0});
}

static void copy_integers(float *to, int64_t stride, const int64_t *from, const rectangle *sizes)
{
    for (int64_t row = 0; row < sizes->rows; row++)
        for (int64_t i = 0; i < sizes->columns; i++)
            to[row * stride + i] = (float)from[row * sizes->row_stride + i * sizes->column_stride];
}

/* The tile's values where they lie, and the next tile's on their way. */
static source in_place(const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i += LINE_FLOATS)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        __builtin_prefetch((const void *)((uintptr_t)(values + i) + sizeof(float[TILE])));
    return (source){values, true};
}

static source load_tile(const frame *at, int index, walk runs, int64_t first, float *tile)
{
    const region_job *job = at->step->detail;
    const region_load *load = &job->of.loads[index];
    const float *values = at->operands[index];
    const int64_t origin = load->offset - job->piece_floats[index] * at->samples.begin;
    if (job->is_single[index])
        return (source){values + origin, false};
    if (job->is_dense[index])
        return in_place(values + (origin + first), runs.count);
    const int last = job->of.rank - 1;
    while (walk_next(&runs)) {
        const span rows = inside_along(&runs, load, last - 1, runs.rows);
        const span columns = inside_along(&runs, load, last, runs.run);
        rectangle part = {NULL, span_length(rows), span_length(columns),
                          row_stride_of(&job->of, load->strides), load->strides[last]};
        const int64_t count = runs.rows * runs.run;
        const int64_t inside =
            part.rows * part.columns *
            span_length(inside_along(&runs, load,
                                     load->padded_axis < last - 1 ? load->padded_axis : -1, 1));
        if (!inside && count == runs.count)
            return (source){&load->padding, false};
        if (inside < count)
            fill(at, tile + runs.done, &load->padding, count);
        if (!inside)
            continue;
        const int64_t from = origin + walk_offset(&runs, load->strides) +
                             rows.begin * part.row_stride + columns.begin * part.column_stride;
        float *to = tile + runs.done + rows.begin * runs.run + columns.begin;
        if (job->is_integer[index]) {
            copy_integers(to, runs.run, (const int64_t *)values + from, &part);
            continue;
        }
        part.values = values + from;
        if (part.columns == runs.count && part.column_stride <= 1)
            return part.column_stride ? in_place(part.values, count) : (source){part.values, false};
        at->kernels->movement->copy(to, runs.run, &part);
    }
    return (source){tile, true};
}

static source compute_tile(const frame *at, const region_instruction *next, const source *registers,
                           int64_t count, float *tile)
{
    if (next->operation == TH_OP_CONSTANT)
        return (source){&next->value, false};
    const source operands[] = {registers[next->operands[0]], registers[next->operands[1]],
                               registers[next->operands[2]]};
    const bool is_array = operands[0].is_array || operands[1].is_array || operands[2].is_array;
    at->kernels->arithmetic->apply(next->operation, tile, operands, is_array ? count : 1);
    return (source){tile, is_array};
}

static double higher(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static void reduce_run(const frame *at, const region *of, double *to, const float *from,
                       int64_t count)
{
    const bool sums = of->reduction == TH_OP_REDUCE_SUM;
    if (!of->result_strides[of->rank - 1])
        *to = sums ? *to + at->kernels->arithmetic->sum(from, count)
                   : higher(*to, at->kernels->arithmetic->highest(from, count));
    else if (sums)
        at->kernels->elementwise->column_sums(to, from, 1, count, count);
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = higher(to[i], from[i]);
}

/* `totals` starts at element `first` of the result. */
static void reduce_tile(const frame *at, walk runs, const float *tile, double *totals,
                        int64_t first)
{
    const int64_t *strides = runs.of->result_strides;
    while (walk_next(&runs))
        for (int64_t row = 0, to = walk_offset(&runs, strides) - first; row < runs.rows;
             row++, to += row_stride_of(runs.of, strides))
            reduce_run(at, runs.of, totals + to, tile + runs.done + row * runs.run, runs.run);
}

static void store_tile(const frame *at, int index, source from, float *to, int64_t count)
{
    if (frame_adds_to(at, index))
        at->kernels->arithmetic->apply(TH_OP_ADD, to, (source[]){{to, true}, from, from}, count);
    else if (!from.is_array || from.values != to)
        at->kernels->movement->copy(to, 0, &(rectangle){from.values, 1, count, 0, from.is_array});
}

static void run_pieces(const frame *at, span pieces, double *totals)
{
    const region_job *job = at->step->detail;
    const region *of = &job->of;
    _Alignas(64) float tiles[REGION_MOST_REGISTERS + 1][TILE];
    source registers[REGION_MOST_REGISTERS];
    float *homes[REGION_MOST_REGISTERS]; /* one that is stored is computed where it belongs */
    for (int i = 0; i < REGION_MOST_REGISTERS; i++)
        homes[i] = tiles[i];
    const int64_t end = pieces.end * job->piece_positions;
    const int store_count = totals ? 0 : of->store_count;
    int64_t first = pieces.begin * job->piece_positions;
    for (walk runs = walk_begin(of, first); first < end; first += runs.count) {
        walk_take_tile(&runs, end - first);
        const int64_t count = runs.count, place = first - at->samples.begin * job->piece_positions;
        for (int i = 0; i < store_count; i++)
            if (frame_value(at, FIRST_STORE + i)->place == TH_PLACE_TEMPORARY)
                in_place(homes[of->stores[i].from] = at->operands[FIRST_STORE + i] + place, count);
        for (int i = 0; i < of->load_count; i++)
            registers[i] = load_tile(at, i, runs, first, homes[i]);
        for (int i = 0, to = REGION_MOST_LOADS; i < of->instruction_count; i++, to++)
            registers[to] = compute_tile(at, &of->instructions[i], registers, count, homes[to]);
        for (int i = 0; i < store_count; i++)
            store_tile(at, FIRST_STORE + i, registers[of->stores[i].from],
                       at->operands[FIRST_STORE + i] + place, count);
        if (totals) {
            const source terms = registers[of->stores[0].from];
            if (!terms.is_array)
                fill(at, tiles[REGION_MOST_REGISTERS], terms.values, count);
            reduce_tile(at, runs, terms.is_array ? terms.values : tiles[REGION_MOST_REGISTERS],
                        totals, pieces.begin * job->piece_results);
        }
        while (walk_next(&runs))
            continue;
    }
}

static void run_elementwise(const frame *at)
{
    run_pieces(at, at->samples, NULL);
}

/* Each piece has results of its own. A step that is not cut into pieces has one. */
static void run_own_results(const frame *at)
{
    const region_job *job = at->step->detail;
    const int64_t each = job->piece_results, most = frame_value(at, TOTALS)->floats / 2 / each;
    const span all = at->step->samples ? at->samples : (span){0, 1};
    double *totals = (double *)at->operands[TOTALS];
    for (int64_t first = all.begin; first < all.end; first += most) {
        const span pieces = {first, smaller(first + most, all.end)};
        for (int64_t i = 0; i < span_length(pieces) * each; i++)
            totals[i] = job->of.reduction == TH_OP_REDUCE_SUM ? 0 : -INFINITY;
        run_pieces(at, pieces, totals);
        for (int64_t i = 0; i < span_length(pieces) * each; i++)
            frame_put(at, FIRST_STORE, (first - all.begin) * each + i, totals[i]);
    }
}

static void run_shared_sums(const frame *at)
{
    run_pieces(at, at->samples, frame_sums(at, TOTALS));
}

/* sums -> the result */
static void run_totals(const frame *at)
{
    const double *totals = frame_totals(at, 0);
    for (int64_t i = 0; i < frame_value(at, 1)->floats; i++)
        frame_put(at, 1, i, totals[i]);
}

/* The region in equal pieces: whole indices of the axes before `axis`, and `along` parts of that.
 */
typedef struct cut {
    int64_t pieces, axis, along;
} cut;

/* Into tokens if it can be, but not across what a reduction with results of its own joins. */
static cut cut_of(const builder *b, const region *of)
{
    const bool has_own_results = of->reduction && of->result_strides[0];
    for (int64_t axis = 0, along = b->tokens; along && axis < of->rank; along /= of->dims[axis++]) {
        if (has_own_results && !of->result_strides[axis])
            break;
        if (of->dims[axis] % along == 0)
            return (cut){b->tokens, axis, along};
        if (along % of->dims[axis])
            break;
    }
    const int64_t pieces = builder_pieces(b, of->dims[0]);
    return (cut){pieces, 0, pieces};
}

/* Whether each piece of the region reads only its own piece of a tensor of `count` elements. */
static bool reads_own_piece(const region *of, const region_load *load, int64_t count, cut by)
{
    int64_t lowest = load->offset, highest = load->offset, outer = count;
    for (int axis = 0; axis <= by.axis; outer = load->strides[axis++])
        if (axis == load->padded_axis || load->strides[axis] * of->dims[axis] != outer)
            return false;
    for (int64_t axis = by.axis; axis < of->rank; axis++) {
        const span read = axis == load->padded_axis
                              ? load->inside
                              : (span){0, of->dims[axis] / (axis == by.axis ? by.along : 1)};
        lowest += read.begin * load->strides[axis];
        highest += (read.end - 1) * load->strides[axis];
    }
    return lowest >= 0 && highest < count / by.pieces;
}

static void add_load(builder *b, region_job *job, int index, cut by, step *made)
{
    const region *of = &job->of;
    const region_load *load = &of->loads[index];
    const th_shape *shape = builder_shape(b, load->tensor);
    job->is_integer[index] = shape->type == TH_INT64;
    job->is_dense[index] = job->is_single[index] = !job->is_integer[index] && load->padded_axis < 0;
    int64_t dense = 1;
    for (int axis = of->rank - 1; axis >= 0; dense *= of->dims[axis--]) {
        job->is_dense[index] &= load->strides[axis] == dense;
        job->is_single[index] &= load->strides[axis] == 0;
    }
    if (made->samples && reads_own_piece(of, load, th_shape_count(shape), by))
        job->piece_floats[index] = th_shape_count(shape) / made->samples;
    made->operands[index] = (operand){job->piece_floats[index] ? READ_SLICE : READ,
                                      builder_input(b, load->tensor, PLAIN)};
}

static void emit_shared_sums(builder *b, step *made, int32_t result)
{
    const value_id sums = builder_sums(b, th_shape_count(builder_shape(b, result)));
    made->run = run_shared_sums;
    made->operands[TOTALS] = (operand){WRITE_PART, sums};
    builder_emit(b, made);
    const value_id totals = builder_output(b, result, PLAIN);
    builder_emit(b, &(step){.run = run_totals, .operands = {{WRITE, sums}, {WRITE, totals}}});
}

void lower_region(builder *b, const region *found)
{
    region_job *job = plan_add_detail(b->plan, sizeof *job);
    if (!job)
        return;
    job->of = *found;
    const bool joins_pieces = found->reduction && !found->result_strides[0];
    const cut by = cut_of(b, found);
    step made = {.run = run_elementwise, .detail = job, .method = "region"};
    if (!joins_pieces || found->reduction == TH_OP_REDUCE_SUM)
        made.samples = by.pieces;
    const int64_t pieces = larger(made.samples, 1);
    job->piece_positions = region_positions(found) / pieces;
    for (int i = 0; i < found->load_count; i++)
        add_load(b, job, i, by, &made);
    if (joins_pieces && made.samples) {
        emit_shared_sums(b, &made, found->stores[0].tensor);
        return;
    }
    for (int i = 0; i < found->store_count; i++)
        made.operands[FIRST_STORE + i] = (operand){
            made.samples ? WRITE_SLICE : WRITE, builder_output(b, found->stores[i].tensor, PLAIN)};
    if (found->reduction) {
        job->piece_results = th_shape_count(builder_shape(b, found->stores[0].tensor)) / pieces;
        made.run = run_own_results;
        made.operands[TOTALS] =
            (operand){SCRATCH, builder_sums(b, larger(job->piece_results, TILE))};
    }
    builder_emit(b, &made);
}
