/* Convolutions as matrix products (see kernels/lowering.h), in one of two arrangements.
 *
 * By blocks: a thread gathers a block of its samples' units, multiplies and scatters, all in its
 * cache. By slices, where the weights outweigh the samples: the whole batch is gathered, the
 * threads share out the weights, and the whole batch is scattered.
 */
#include "convolution.h"

enum {
    BLOCK_FLOATS = 1 << 13, /* of a block's matrices, unless that leaves too few rows */
    FEWEST_BLOCK_ROWS = 18,
    FEWEST_PIXEL_ROWS = 72,
    STRIP_DEPTH = 128,
    TASK_COLUMNS = 64,
    SLICES_TOGETHER = 4,           /* between two rounds of fetching */
    MOST_FETCHED_FLOATS = 1 << 15, /* of a tensor for a block: more would crowd the cache */
    CHEAP_DEPTH = 16, /* fewer multiplications for a value than this cost less than storing it */
};

/* The two sides of the products: what is gathered from or scattered into x, and y. */
enum {
    SIDE_X = IMAGE_X,
    SIDE_Y = IMAGE_Y
};

/* The matrices of each side follow the operands of convolution_step. */
enum {
    IMAGE_MATRICES = IMAGE_SCRATCH
};

typedef struct lowered {
    lowering lowering;
    pass pass;
    packing packing;
    int64_t panel;          /* its width */
    int64_t capacity;       /* the units that the matrices hold */
    int64_t row_strides[2]; /* by side */
    bool is_tensor[2];      /* by side: its pixels are its matrix, as they lie */
    bool in_bf16;
    packed_weight *kept; /* or NULL */
} lowered;

static const form_kernels *form_of(const frame *at)
{
    const lowered *job = at->step->detail;
    return at->kernels->forms[job->lowering.form];
}

static int64_t strips_per_panel(const packing *p)
{
    return divide_up(p->depth, STRIP_DEPTH);
}

static strip strip_of(const frame *at)
{
    const packing *p = &((const lowered *)at->step->detail)->packing;
    return (strip){span_piece(p->depth, at->task % strips_per_panel(p), STRIP_DEPTH),
                   at->task / strips_per_panel(p)};
}

/* weight -> packed */
static void run_pack(const frame *at)
{
    const lowered *job = at->step->detail;
    if (job->kept && at->task == 0)
        job->kept->is_used = true;
    if (!job->kept || !job->kept->is_fresh)
        at->kernels->packing->pack(&job->lowering, &job->packing, strip_of(at), at->operands[1],
                                   at->operands[0]);
}

/* dweight <- packed, in parts */
static void run_unpack(const frame *at)
{
    const lowered *job = at->step->detail;
    const packing *p = &job->packing;
    strip part = strip_of(at);
    for (int64_t i = 0; i < job->lowering.slice_count; i++) {
        int64_t first =
            i * p->slice_floats + (part.panel * p->depth + part.depth.begin) * job->panel;
        convolution_sum_parts(at, 1, (span){first, first + span_length(part.depth) * job->panel});
    }
    at->kernels->packing->unpack(&job->lowering, p, part, at->operands[1], at->operands[0],
                                 frame_adds_to(at, 0));
}

static matrices matrices_of(const frame *at, int side, int64_t first)
{
    const lowered *job = at->step->detail;
    return (matrices){at->operands[job->is_tensor[side] ? side : IMAGE_MATRICES + side],
                      job->row_strides[side], first, job->capacity, job->is_tensor[side]};
}

/* The products of some slices, which are alike, over some units and some of the packing's columns.
 */
static void multiply(const frame *at, const matrices sides[2], span slices, span units,
                     span columns, bool adds)
{
    const lowered *job = at->step->detail;
    const lowering *l = &job->lowering;
    const int64_t index = slices.begin, last = slices.end - 1;
    const int64_t rows = span_length(units) * l->slices[index].rows, depth = job->packing.depth;
    const int from = job->pass == PASS_BACKWARD_DATA ? SIDE_Y : SIDE_X, other = 1 - from;
    const float *a = matrices_row(l, &sides[from], index, units.begin);
    float *beside = matrices_row(l, &sides[other], index, units.begin) + columns.begin;
    float *packed = at->operands[IMAGE_WEIGHTS] + index * job->packing.slice_floats +
                    columns.begin * packing_rows(&job->packing);
    const int64_t a_stride = sides[from].row_stride, stride = sides[other].row_stride,
                  panel = job->panel;
    const int64_t panel_floats = panel * packing_rows(&job->packing);
    const int64_t a_apart = matrices_apart(&sides[from]), apart = matrices_apart(&sides[other]);
    const product_kernels *kind = job->in_bf16 ? at->kernels->product_bf16 : at->kernels->product;
    if (job->pass == PASS_BACKWARD_WEIGHTS)
        kind->multiply(&(product){depth, span_length(columns), rows, a, beside, packed, 1, a_stride,
                                  stride, panel, panel, panel_floats, adds, FACTOR_ROWS,
                                  last - index, a_apart, apart, job->packing.slice_floats});
    else
        kind->multiply(&(product){rows, span_length(columns), depth, a, packed, beside, a_stride, 1,
                                  panel, panel_floats, stride, panel,
                                  sides[other].is_tensor && index > 0,
                                  job->in_bf16 ? FACTOR_PAIRS : FACTOR_ROWS, last - index, a_apart,
                                  job->packing.slice_floats, apart});
}

/* Gathers the sides that the step reads, or scatters the one that it writes. */
static void exchange(const frame *at, const matrices sides[2], span units, use direction)
{
    const lowering *l = &((const lowered *)at->step->detail)->lowering;
    const form_kernels *kind = form_of(at);
    const operand *used = at->step->operands;
    bool moves_x = used[IMAGE_X].use == direction && !sides[SIDE_X].is_tensor;
    bool moves_y = used[IMAGE_Y].use == direction && !sides[SIDE_Y].is_tensor;
    if (moves_x && direction == READ_SLICE)
        kind->gather_input(l, &sides[SIDE_X], at->operands[IMAGE_X], units);
    if (moves_x && direction == WRITE_SLICE)
        kind->scatter_input(l, &sides[SIDE_X], at->operands[IMAGE_X], units);
    if (moves_y && direction == READ_SLICE)
        kind->gather_output(l, &sides[SIDE_Y], at->operands[IMAGE_Y], units);
    if (moves_y && direction == WRITE_SLICE)
        kind->scatter_output(l, &sides[SIDE_Y], at->operands[IMAGE_Y], units);
}

static span all_columns(const frame *at)
{
    const lowered *job = at->step->detail;
    return (span){0, kernels_padded(at->kernels, job->packing.columns)};
}

/* Asks for piece `index` of `pieces` of what a block takes of x and y. It guesses that from the
 * block's place among `all` units, a row of windows ahead. */
static void fetch_block(const frame *at, span units, int64_t all, int64_t index, int64_t pieces)
{
    const lowered *job = at->step->detail;
    for (int side = SIDE_X; side <= SIDE_Y; side++) {
        int64_t floats = frame_floats(at, side), rows = job->lowering.window.rows.output;
        int64_t lead = job->is_tensor[side] ? 0 : 4 * floats / (span_length(at->samples) * rows);
        span part = {floats * units.begin / all + lead, floats * units.end / all + lead};
        if (frame_value(at, side)->is_local || span_length(part) > MOST_FETCHED_FLOATS)
            continue;
        part = span_share(part, index, pieces);
        for (int64_t i = part.begin; i < smaller(part.end, floats); i += LINE_FLOATS)
            __builtin_prefetch(at->operands[side] + i, 0, 2);
    }
}

static void run_blocks(const frame *at)
{
    const lowered *job = at->step->detail;
    const lowering *l = &job->lowering;
    span all = {0, span_length(at->samples) * l->units};
    int64_t blocks = divide_up(all.end, job->capacity);
    const int64_t together = lowering_is_winograd(l) && !job->in_bf16 ? SLICES_TOGETHER : 1;
    for (int64_t block = 0; block < blocks; block++) {
        span units = span_share(all, block, blocks);
        matrices sides[2] = {matrices_of(at, SIDE_X, units.begin),
                             matrices_of(at, SIDE_Y, units.begin)};

        exchange(at, sides, units, READ_SLICE);
        const span next = span_share(all, block + 1, blocks);
        for (int64_t i = 0; i < l->slice_count; i += together) {
            if (i % SLICES_TOGETHER == 0)
                fetch_block(at, next, all.end, i / SLICES_TOGETHER,
                            divide_up(l->slice_count, SLICES_TOGETHER));
            multiply(at, sides, (span){i, smaller(i + together, l->slice_count)}, units,
                     all_columns(at), block > 0 || !at->is_first);
        }
        exchange(at, sides, units, WRITE_SLICE);
    }
    convolution_finish(at);
}

/* By slices, the first step or the last: its operands say which. */
static void run_batch_exchange(const frame *at)
{
    const lowering *l = &((const lowered *)at->step->detail)->lowering;
    int64_t first = -at->samples.begin * l->units;
    span units = {0, span_length(at->samples) * l->units};
    matrices sides[2] = {matrices_of(at, SIDE_X, first), matrices_of(at, SIDE_Y, first)};
    exchange(at, sides, units, READ_SLICE);
    exchange(at, sides, units, WRITE_SLICE);
    convolution_finish(at);
}

static void run_batch_products(const frame *at)
{
    const lowered *job = at->step->detail;
    int64_t columns = all_columns(at).end, groups = divide_up(columns, TASK_COLUMNS);
    matrices sides[2] = {matrices_of(at, SIDE_X, 0), matrices_of(at, SIDE_Y, 0)};
    const int64_t index = at->task / groups;
    multiply(at, sides, (span){index, index + 1}, (span){0, job->capacity},
             span_piece(columns, at->task % groups, TASK_COLUMNS), false);
}

static const char *method_of(const lowered *job)
{
    static const char *const names[FORM_COUNT] = {"taps",         "pixels",     "patches",
                                                  "winograd 2",   "winograd 4", "winograd strided",
                                                  "winograd tiny"};
    return names[job->lowering.form];
}

static value_id matrices_value(builder *b, const lowered *job, int side)
{
    const lowering *l = &job->lowering;
    return builder_temporary(b, lowering_rows(l) * job->capacity * job->row_strides[side] +
                                    l->slice_count * LINE_FLOATS);
}

static step_id emit_by_blocks(builder *b, const convolution *c, lowered *job, value_id packed)
{
    const lowering *l = &job->lowering;
    int64_t unit_floats = lowering_rows(l) * (job->row_strides[SIDE_X] + job->row_strides[SIDE_Y]);
    /* The larger the weights, the further away they lie, and the more rows must repay reading them.
     */
    int64_t rows = larger(FEWEST_BLOCK_ROWS, (l->depth + l->output_channels) / 4);
    if (l->form == FORM_PIXELS)
        rows = larger(rows, FEWEST_PIXEL_ROWS);

    int64_t units =
        larger(BLOCK_FLOATS / unit_floats, divide_up(rows * l->slice_count, lowering_rows(l)));
    job->capacity = smaller(units, divide_up(c->window.batch, b->machine->threads) * l->units);

    step made = convolution_step(c);
    made.run = run_blocks;
    made.detail = job;
    made.method = method_of(job);
    made.grain = job->capacity / l->units;
    made.is_cheap = l->form == FORM_PATCHES && l->depth < CHEAP_DEPTH;
    made.operands[IMAGE_WEIGHTS] =
        (operand){c->pass == PASS_BACKWARD_WEIGHTS ? WRITE_PART : READ, packed};
    for (int side = SIDE_X; side <= SIDE_Y; side++)
        if (!job->is_tensor[side])
            made.operands[IMAGE_MATRICES + side] = (operand){SCRATCH, matrices_value(b, job, side)};
    return builder_emit(b, &made);
}

static step_id emit_by_slices(builder *b, const convolution *c, lowered *job, value_id packed)
{
    const lowering *l = &job->lowering;
    job->capacity = c->window.batch * l->units;
    step images = convolution_step(c);
    step gather = {.run = run_batch_exchange,
                   .samples = images.samples,
                   .method = "gather and scatter",
                   .detail = job};
    step scatter = gather;
    scatter.extent = images.extent;
    scatter.operands[IMAGE_BIAS] = images.operands[IMAGE_BIAS];
    int64_t groups = divide_up(job->packing.columns, TASK_COLUMNS);
    step products = {.run = run_batch_products,
                     .tasks = l->slice_count * groups,
                     .method = method_of(job),
                     .detail = job};
    products.operands[IMAGE_WEIGHTS] =
        (operand){c->pass == PASS_BACKWARD_WEIGHTS ? WRITE : READ, packed};
    for (int side = SIDE_X; side <= SIDE_Y; side++) {
        bool is_read = images.operands[side].use == READ_SLICE;
        value_id held = matrices_value(b, job, side);
        step *mover = is_read ? &gather : &scatter;
        mover->operands[side] = images.operands[side];
        mover->operands[IMAGE_MATRICES + side] = (operand){is_read ? WRITE : READ, held};
        products.operands[IMAGE_MATRICES + side] = (operand){is_read ? READ : WRITE, held};
    }
    builder_emit(b, &gather);
    builder_emit(b, &products);
    return c->pass == PASS_BACKWARD_WEIGHTS ? 0 : builder_emit(b, &scatter);
}

/* Rows that lie a large power of two apart would crowd into a few sets of the cache. */
static int64_t row_stride_for(int64_t channels)
{
    return channels % (4 * LINE_FLOATS) == 0 ? channels + LINE_FLOATS : channels;
}

static packing packing_for(const lowering *l, pass which, int64_t panel, bool in_bf16)
{
    int64_t outputs = l->window.output_channels;
    packing p = {l->depth, outputs, l->taps, l->depth * l->taps, .taps = l->taps};
    if (which == PASS_BACKWARD_DATA)
        p = (packing){outputs, l->depth, l->depth * l->taps, l->taps, .taps = l->taps};
    p.is_paired = in_bf16 && which != PASS_BACKWARD_WEIGHTS;
    p.slice_floats =
        round_up(packing_rows(&p) * round_up(p.columns, panel), LINE_FLOATS) + LINE_FLOATS;
    return p;
}

static lowered job_for(const builder *b, const convolution *c, const lowering *l)
{
    lowered job = {*l, c->pass, .panel = kernels_panel(b->machine->kernels),
                   .in_bf16 = convolution_uses_bf16(b, l)};
    job.packing = packing_for(l, c->pass, job.panel, job.in_bf16);
    job.is_tensor[SIDE_Y] = l->form == FORM_PIXELS || l->form == FORM_PATCHES;
    job.is_tensor[SIDE_X] = l->form == FORM_PIXELS && window_is_pointwise(&l->window);
    const int64_t channels[] = {[SIDE_X] = l->input_channels, [SIDE_Y] = l->output_channels};
    for (int side = SIDE_X; side <= SIDE_Y; side++)
        job.row_strides[side] =
            job.is_tensor[side] ? channels[side] : row_stride_for(channels[side]);
    return job;
}

/* With no more slices than taps, a copy is no larger than the weight but for padding. Winograd's
 * larger forms would take up to six times its memory. */
static bool is_worth_keeping(const builder *b, const value *weight, const lowering *l)
{
    return b->plan->program->kind == TH_PROGRAM_TRAIN && weight->place == TH_PLACE_STATE &&
           l->slice_count <= l->taps;
}

/* The value for the packed weights. A kept copy has one value however many layers share it, which
 * orders their steps. */
static value_id packed_value(builder *b, const convolution *c, lowered *job)
{
    const int64_t floats = job->lowering.slice_count * job->packing.slice_floats;
    const value *weight = &b->plan->values[c->weight];
    if (c->pass == PASS_BACKWARD_WEIGHTS || !is_worth_keeping(b, weight, &job->lowering))
        return builder_temporary(b, floats);
    job->kept = packed_add(b->machine->packed,
                           &(packed_weight){.source = {weight->at, weight->at + weight->floats},
                                            .lowering = job->lowering,
                                            .packing = job->packing,
                                            .is_backward = c->pass == PASS_BACKWARD_DATA});
    if (!job->kept) {
        b->plan->out_of_memory = true;
        return 0;
    }
    for (value_id id = 1; id < b->plan->value_count; id++)
        if (b->plan->values[id].place == PLACE_PACKED && b->plan->values[id].at == job->kept->at)
            return id;
    return plan_add_value(b->plan,
                          (value){.place = PLACE_PACKED, .at = job->kept->at, .floats = floats});
}

step_id convolution_emit_lowered(builder *b, const convolution *c, const lowering *l)
{
    lowered *job = plan_add_detail(b->plan, sizeof *job);
    if (!job)
        return 0;
    *job = job_for(b, c, l);
    bool unpacks = c->pass == PASS_BACKWARD_WEIGHTS;
    value_id packed = packed_value(b, c, job);
    step weights = {.run = unpacks ? run_unpack : run_pack,
                    .operands = {{unpacks ? WRITE : READ, c->weight}, {WRITE, packed}},
                    .tasks = divide_up(job->packing.columns, job->panel) *
                             strips_per_panel(&job->packing),
                    .method = "packing",
                    .detail = job};
    if (!unpacks && !step_writing(b, packed)->run)
        builder_emit(b, &weights);
    bool by_blocks =
        job->is_tensor[SIDE_Y] ||
        convolution_suits_samples(b, &c->window, l->units * lowering_rows(l) / l->slice_count);
    step_id last = (by_blocks ? emit_by_blocks : emit_by_slices)(b, c, job, packed);
    if (unpacks)
        builder_emit(b, &weights);
    return last;
}
