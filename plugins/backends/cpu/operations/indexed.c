/* Gather and scatter-add. */
#include "operations.h"

#include <math.h>
#include <string.h>

enum {
    X,
    INDEX,
    Y
};

static void gather_lines(const indexing *by, int64_t outer, span picks, const float *x,
                         const float *index, float *y)
{
    for (int64_t o = 0; o < outer; o++, x += by->length * by->inner)
        for (int64_t p = picks.begin; p < picks.end; p++, y += by->inner) {
            const int64_t common = by->inner_stride ? -1 : indexing_pick(by, index, o, p, 0);
            if (common >= 0 && by->inner > 1) {
                memcpy(y, x + common * by->inner, by->inner * sizeof *y);
                continue;
            }
            for (int64_t i = 0; i < by->inner; i++) {
                const int64_t at = indexing_pick(by, index, o, p, i);
                y[i] = at < 0 ? NAN : x[at * by->inner + i];
            }
        }
}

static int64_t outer_at_hand(const frame *at, const indexing *by)
{
    return by->outer / at->step->samples * span_length(at->samples);
}

static void run_gather(const frame *at)
{
    const indexing *by = at->step->detail;
    gather_lines(by, outer_at_hand(at, by), (span){0, by->picks}, at->operands[X],
                 at->operands[INDEX], at->operands[Y]);
}

/* With one outer index, as in an embedding, the picks are the samples. */
static void run_gather_rows(const frame *at)
{
    const indexing *by = at->step->detail;
    const span picks = {0, by->picks / at->step->samples * span_length(at->samples)};
    gather_lines(by, 1, picks, at->operands[X], at->operands[INDEX], at->operands[Y]);
}

static void run_scatter_add(const frame *at)
{
    const indexing *by = at->step->detail;
    const float *x = at->operands[X];
    float *y = memset(at->operands[Y], 0, frame_floats(at, Y) * sizeof(float));
    for (int64_t o = 0, outer = outer_at_hand(at, by); o < outer; o++, y += by->length * by->inner)
        for (int64_t p = 0; p < by->picks; p++, x += by->inner) {
            const int64_t common =
                by->inner_stride ? -1 : indexing_pick(by, at->operands[INDEX], o, p, 0);
            if (common >= 0 && by->inner > 1) {
                at->kernels->elementwise->add(y + common * by->inner, y + common * by->inner, x,
                                              by->inner, false);
                continue;
            }
            for (int64_t i = 0; i < by->inner; i++) {
                const int64_t to = indexing_pick(by, at->operands[INDEX], o, p, i);
                if (to >= 0)
                    y[to * by->inner + i] += x[i];
            }
        }
}

static void emit_indexed(builder *b, const th_node *node, bool gathers)
{
    indexing *by = plan_add_detail(b->plan, sizeof *by);
    if (!by)
        return;
    *by = indexing_of(b->plan->program, node);
    const bool is_by_picks = gathers && by->outer == 1;
    step made = {.run = is_by_picks ? run_gather_rows
                        : gathers   ? run_gather
                                    : run_scatter_add,
                 .samples = builder_pieces(b, is_by_picks ? by->picks : by->outer),
                 .detail = by};
    made.operands[X] =
        (operand){is_by_picks ? READ : READ_SLICE, builder_input(b, node->inputs[0], PLAIN)};
    made.operands[INDEX] = (operand){is_by_picks || by->outer_stride ? READ_SLICE : READ,
                                     builder_input(b, node->inputs[1], PLAIN)};
    made.operands[Y] = (operand){WRITE_SLICE, builder_fresh_output(b, node->outputs[0], PLAIN)};
    builder_emit(b, &made);
}

void lower_gather(builder *b, const th_node *node)
{
    emit_indexed(b, node, true);
}

void lower_scatter_add(builder *b, const th_node *node)
{
    emit_indexed(b, node, false);
}
