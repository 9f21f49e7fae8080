/* A last layer with its cross-entropy, forward and backward, a piece of rows at a time. The
 * gradient replaces the piece's scores. */
#include "operations/operations.h"

/* Each piece reads and writes the weight's gradient, so it should not be small. */
#define MOST_PIECE_ROWS 2048
#define MOST_PIECE_SCORES (INT64_C(1) << 29)

static th_status product_launch(const void *arguments, const pass *now, th_error *error)
{
    return device_multiply(now, arguments, error);
}

static const method product_method = {
    "piece_product",
    product_launch,
    sizeof(product),
    {VIEWS(product, a.of, a.of), VIEWS(product, b.of, b.of), VIEWS(product, c.of, c.of)}};

/* Tensor cores need aligned rows. */
static int64_t scores_stride(const loss_head *head)
{
    return divided_up(head->classes, WIDE) * WIDE;
}

static int64_t piece_rows(const loss_head *head)
{
    int64_t rows = MOST_PIECE_ROWS;
    while (rows > 1 && rows * scores_stride(head) > MOST_PIECE_SCORES)
        rows /= 2;
    return rows;
}

bool loss_head_takes_pieces(const th_program *program, const th_node *node, loss_head *found)
{
    return loss_head_find(program, node, found) && found->rows > piece_rows(found) &&
           found->classes > found->features;
}

static view table_of_ones(builder *b, int64_t count)
{
    const int64_t bytes = count * element_bytes(b->activation_type);
    void *ones = builder_allocate(b, bytes);
    for (int64_t i = 0; ones && i < count; i++)
        if (b->activation_type == ELEMENT_BF16)
            ((uint16_t *)ones)[i] = 0x3F80;
        else
            ((float *)ones)[i] = 1;
    return builder_value(b, (value){.area = AREA_TABLES, .bytes = bytes, .contents = ones},
                         b->activation_type);
}

/* A gradient that nothing needs is absent. */
typedef struct head_operands {
    view x, weight, dx, dweight, dbias, ones;
    cross_entropy loss;
} head_operands;

static cross_entropy describe_loss(builder *b, const loss_head *head)
{
    cross_entropy op = cross_entropy_of(b, head->loss, head->loss_backward);
    op.stride = scores_stride(head);
    op.scores = builder_scratch(b, piece_rows(head) * op.stride, b->activation_type);
    if (head->layer->input_count > 2)
        op.bias = read_fp32(b, head->layer->inputs[2]);
    if (head->loss_backward)
        op.gradient = op.scores;
    return op;
}

static head_operands operands_of(builder *b, const loss_head *head)
{
    head_operands all = {0};
    all.x = read_operand(b, head->layer->inputs[0]);
    all.weight = read_operand(b, head->layer->inputs[1]);
    all.loss = describe_loss(b, head);
    if (head->data_backward)
        all.dx = write_activation(b, head->data_backward->outputs[0]);
    if (head->weights_backward) {
        all.dweight = write_fp32(b, head->weights_backward->outputs[0]);
        all.dbias = write_fp32(b, head->weights_backward->outputs[1]);
    }
    if (all.dbias.value)
        all.ones = table_of_ones(b, piece_rows(head));
    return all;
}

static void emit_product(builder *b, const th_node *node, product op)
{
    b->node = node;
    if (op.c.of.value)
        builder_emit(b, &product_method, &op);
}

static matrix transposed(matrix given)
{
    given.is_transposed = true;
    return given;
}

/* The profile charges each step to the node for which it stands. */
static void emit_piece(builder *b, const loss_head *head, const head_operands *all)
{
    const int64_t first = all->loss.first_row, rows = all->loss.end_row - first;
    const int64_t features = head->features, classes = head->classes;
    const matrix x = {all->x, first * features, features, false};
    const matrix dx = {all->dx, first * features, features, false};
    const matrix weight = {all->weight, 0, features, false};
    const matrix dweight = {all->dweight, 0, features, false};
    const matrix scores = {all->loss.scores, 0, all->loss.stride, false};
    const matrix ones = {all->ones, 0, rows, false}, dbias = {all->dbias, 0, classes, false};
    const bool adds = first > 0;
    emit_product(b, head->layer,
                 (product){x, transposed(weight), scores, rows, classes, features, 1, false});
    b->node = head->loss;
    builder_emit(b, &cross_entropy_method, &all->loss);
    emit_product(b, head->data_backward,
                 (product){scores, weight, dx, rows, features, classes, 1, false});
    emit_product(b, head->weights_backward,
                 (product){transposed(scores), x, dweight, classes, features, rows, 1, adds});
    emit_product(b, head->weights_backward,
                 (product){ones, scores, dbias, 1, classes, rows, 1, adds});
}

void emit_loss_head(builder *b, const loss_head *head)
{
    head_operands all = operands_of(b, head);
    for (int64_t first = 0; first < head->rows; first = all.loss.end_row) {
        const int64_t end = first + piece_rows(head);
        all.loss.first_row = first;
        all.loss.end_row = end < head->rows ? end : head->rows;
        emit_piece(b, head, &all);
    }
    b->node = head->layer;
}
