/* A last layer with its cross-entropy (ir/loss_head.h). A piece of the rows at a time is scored,
 * becomes its own gradient, and goes back through the layer. `plan_run` has checked the classes. */
#include "ir/table.h"
#include "multiplication.h"

#include <string.h>

/* Each piece reads the weight twice and adds to its gradient, so it needs some rows. */
#define FEWEST_ROWS 256
#define PIECE_FLOATS (1 << 23)
#define TASK_FLOATS (1 << 15)

enum {
    SCORES,
    TARGETS,
    OUTCOMES, /* of each row of the batch */
    SCALE,    /* absent without a backward pass */
};

typedef struct outcome {
    double loss, is_correct;
} outcome;

typedef struct piece {
    span rows;
    int64_t classes, stride;
} piece;

static void run_rows(const frame *at)
{
    const piece *part = at->step->detail;
    const th_node *loss = at->step->node;
    const int64_t *targets = (const void *)at->operands[TARGETS];
    const span rows = span_share(part->rows, at->task, at->step->tasks);
    for (int64_t n = rows.begin; n < rows.end; n++) {
        float *scores = at->operands[SCORES] + (n - part->rows.begin) * part->stride;
        const loss_row row = {scores, part->classes, &targets[n],
                              .smoothing = th_node_attribute(loss, TH_ATTRIBUTE_LABEL_SMOOTHING)};
        const bool is_ignored = targets[n] == node_integer(loss, TH_ATTRIBUTE_IGNORE_INDEX);
        const float *scale = at->operands[SCALE];
        bool is_correct = false;
        double result = 0;
        if (!is_ignored)
            result = at->kernels->loss->cross_entropy(&row, &is_correct, scale ? scores : NULL,
                                                      scale ? *scale : 0);
        else if (scale)
            memset(scores, 0, part->classes * sizeof *scores);
        ((outcome *)at->operands[OUTCOMES])[n] = (outcome){result, is_correct};
    }
}

/* outcomes -> loss, correct */
static void run_totals(const frame *at)
{
    const outcome *rows = (const void *)at->operands[0];
    outcome total = {0};
    for (int64_t n = 0; n < at->step->extent.batch; n++)
        total = (outcome){total.loss + rows[n].loss, total.is_correct + rows[n].is_correct};
    frame_put(at, 1, 0, total.loss);
    frame_put(at, 2, 0, total.is_correct);
}

typedef struct head_values {
    value_id x, weight, bias, dx, dweight, dbias;
    step rows;
} head_values;

static value_id result_of(builder *b, const th_node *node, int index)
{
    return node ? builder_output(b, node->outputs[index], PLAIN) : 0;
}

/* Each step is booked to its own node, so that the profile shows it. */
static void emit_piece(builder *b, const loss_head *head, const head_values *all, const piece *part)
{
    const int64_t rows = span_length(part->rows), features = head->features;
    const bool adds = part->rows.begin > 0;
    const matrix x = {all->x, features, false, part->rows.begin * features};
    const matrix scores = {all->rows.operands[SCORES].value, .stride = part->stride};
    b->node = head->layer;
    emit_multiplication(b, (multiplication){rows,
                                            head->classes,
                                            features,
                                            x,
                                            {all->weight, features, .transposed = true},
                                            scores,
                                            .bias = all->bias});
    b->node = head->loss;
    step each = all->rows;
    each.detail = part;
    each.tasks = smaller(rows, divide_up(rows * head->classes, TASK_FLOATS));
    builder_emit(b, &each);
    b->node = head->weights_backward;
    emit_column_sums(b, rows, head->classes, scores, all->dbias, 0, adds);
    emit_multiplication(b, (multiplication){head->classes,
                                            features,
                                            rows,
                                            {scores.value, scores.stride, .transposed = true},
                                            x,
                                            {all->dweight, .stride = features},
                                            .adds = adds});
    b->node = head->data_backward;
    emit_multiplication(b, (multiplication){rows,
                                            features,
                                            head->classes,
                                            scores,
                                            {all->weight, .stride = features},
                                            .result = {all->dx, features, false, x.at}});
}

void lower_loss_head(builder *b, const loss_head *head)
{
    const th_node *layer = head->layer;
    const int64_t most = larger(FEWEST_ROWS, PIECE_FLOATS / head->classes);
    const int64_t count = divide_up(head->rows, most),
                  stride = round_up(head->classes, LINE_FLOATS);
    piece *pieces = plan_add_detail(b->plan, count * sizeof *pieces);
    if (!pieces)
        return;
    head_values all = {.rows = {.run = run_rows, .node = head->loss}};
    all.x = builder_input(b, layer->inputs[0], PLAIN);
    all.weight = builder_input(b, layer->inputs[1], PLAIN);
    all.bias = layer->input_count > 2 ? builder_input(b, layer->inputs[2], PLAIN) : 0;
    all.dx = result_of(b, head->data_backward, 0);
    all.dweight = result_of(b, head->weights_backward, 0);
    all.dbias = result_of(b, head->weights_backward, 1);
    operand *operands = all.rows.operands;
    operands[SCORES] =
        (operand){WRITE, builder_temporary(b, divide_up(head->rows, count) * stride)};
    operands[TARGETS] = (operand){READ, builder_input(b, head->loss->inputs[1], PLAIN)};
    operands[OUTCOMES] = (operand){WRITE, builder_sums(b, 2 * head->rows)};
    if (head->loss_backward)
        operands[SCALE] = (operand){READ, builder_input(b, head->loss_backward->inputs[2], PLAIN)};
    for (int64_t i = 0; i < count; i++) {
        pieces[i] = (piece){span_share((span){0, head->rows}, i, count), head->classes, stride};
        emit_piece(b, head, &all, &pieces[i]);
    }
    b->node = head->loss;
    step totals = {.run = run_totals, .extent.batch = head->rows};
    totals.operands[0] = (operand){READ, operands[OUTCOMES].value};
    for (int i = 0; i < 2; i++)
        totals.operands[1 + i] = (operand){WRITE, result_of(b, head->loss, i)};
    builder_emit(b, &totals);
}
