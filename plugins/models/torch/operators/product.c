/* Matrix products, and attention. */
#include "operators.h"

#include <ctype.h>

/* Our linear layer takes the channels of a tensor of rank 4, so that becomes a sequence. */
th_value linear_of(th_value x, th_value weight, th_value bias)
{
    th_shape shape = th_shape_of(x);
    const bool is_plain = shape.rank == 2 || shape.rank == 3;
    const th_value inputs[] = {
        is_plain ? x : th_reshape(x, shape.rank > 1 ? shape.dims[0] : 1, -1, th_last_dim(x)),
        weight, bias};
    const th_value y = x.graph->apply(x.graph, TH_OP_LINEAR, inputs, bias.graph ? 3 : 2, NULL, 0);
    shape.dims[shape.rank ? shape.rank - 1 : 0] = -1;
    return is_plain ? y : th_reshape_to(y, shape);
}

static th_value linear(call *op)
{
    const th_value weight = operand(op, "weight");
    return linear_of(op->x, weight, optional(op, "bias"));
}

/* A vector counts as a row on the left, and as a column on the right. */
static th_value product_of(call *op, th_value a, th_value b)
{
    a = th_shape_of(a).rank == 1 ? th_reshape(a, 1, -1) : a;
    b = th_shape_of(b).rank == 1 ? th_reshape(b, -1, 1) : b;
    return th_reshape_to(th_matmul(a, b), op->shape);
}

static th_value matmul(call *op)
{
    const json_t *second = json_array_get(member(op->node, "inputs"), 1);
    return product_of(op, op->x, operand(op, text_of(second, "name")));
}

static th_value add_product(call *op)
{
    const bool is_batched = is_named(op, "baddbmm");
    const th_value a = operand(op, is_batched ? "batch1" : "mat1"),
                   b = operand(op, is_batched ? "batch2" : "mat2");
    return th_add_scaled(th_scale(product_of(op, a, b), number(op, "alpha", 1)), op->x,
                         number(op, "beta", 1));
}

static th_value outer(call *op)
{
    return th_multiply(th_reshape(op->x, -1, 1), operand(op, "vec2"));
}

/* [..., T, D] as [N, heads, T, D]. */
static th_value with_heads(th_value x)
{
    const th_shape shape = th_shape_of(x);
    if (shape.rank < 2 || shape.rank == 4)
        return x;
    return th_reshape(x, -1, shape.rank > 3 ? shape.dims[shape.rank - 3] : 1,
                      shape.dims[shape.rank - 2], th_last_dim(x));
}

static th_value attention(call *op)
{
    th_attend how = {.causal = flag(op, "is_causal", false),
                     .scale = number(op, "scale", 0),
                     .dropout = number(op, "dropout_p", 0),
                     .mask = optional(op, "attn_mask")};
    th_value key = operand(op, "key"), value = operand(op, "value");
    if (how.mask.graph &&
        recorded_dtype(op, tensor_name(argument(op->node, "attn_mask"))) == DTYPE_BOOL)
        how.mask = th_select(how.mask, th_number(key, 0), th_number(key, -INFINITY));
    if (how.mask.graph && op->from.rank != 4 && op->from.rank >= 2) {
        th_shape scores = op->shape;
        scores.dims[op->from.rank - 1] = th_dim(key, op->from.rank - 2);
        how.mask = with_heads(th_expand_to(how.mask, scores));
    }
    key = with_heads(key);
    value = with_heads(value);
    return th_reshape_to(th_attention(with_heads(op->x), key, value, how), op->shape);
}

/* A tensor with a letter for each axis. */
typedef struct term {
    th_value value;
    char letters[4 * TH_MAX_RANK];
} term;

/* "..." becomes a digit for each axis that it stands for, counted from the last. */
static void read_letters(term *into, const char *written, size_t length, size_t rank)
{
    size_t named = 0, count = 0;
    for (size_t i = 0; i < length; i++)
        named += isalpha((unsigned char)written[i]) != 0;
    for (size_t i = 0; i < length && count <= TH_MAX_RANK; i++)
        if (isalpha((unsigned char)written[i]))
            into->letters[count++] = written[i];
        else if (written[i] == '.')
            for (; named < rank; named++)
                into->letters[count++] = (char)('0' + rank - named);
    into->letters[count] = 0;
}

static int64_t length_of(const term *of, char letter)
{
    const char *at = strchr(of->letters, letter);
    return at ? th_dim(of->value, (uint32_t)(at - of->letters)) : 1;
}

/* With its axes in this order, after a sum over its others. */
static th_value arranged(const term *of, const char *letters)
{
    int64_t order[4 * TH_MAX_RANK], others[4 * TH_MAX_RANK], count = 0, summed = 0;
    for (const char *letter = letters; *letter; letter++)
        if (strchr(of->letters, *letter))
            order[count++] = strchr(of->letters, *letter) - of->letters;
    for (const char *letter = of->letters; *letter; letter++)
        if (!strchr(letters, *letter))
            others[summed++] = order[count++] = letter - of->letters;
    const th_value sum =
        th_unary_listed(TH_OP_REDUCE_SUM, of->value, TH_ATTRIBUTE_AXES, others, (uint32_t)summed);
    return th_unary_listed(TH_OP_PERMUTE, sum, TH_ATTRIBUTE_AXES, order, (uint32_t)count);
}

/* `later` has the letters that are still needed. An axis of length 1 counts as absent, which
 * broadcasts it. */
static term contracted(const term *a, const term *b, const char *later)
{
    enum {
        BOTH,
        LEFT,
        RIGHT,
        DEPTH
    };
    char groups[4][2 * TH_MAX_RANK + 4] = {{0}}, all[8 * TH_MAX_RANK], order[sizeof groups];
    int64_t sizes[4] = {1, 1, 1, 1};
    snprintf(all, sizeof all, "%s%s", a->letters, b->letters);
    for (const char *letter = all; *letter; letter++) {
        const int64_t left = length_of(a, *letter), right = length_of(b, *letter);
        const bool is_needed = strchr(later, *letter), is_shared = left > 1 && right > 1;
        const int group = is_shared ? (is_needed ? BOTH : DEPTH) : right > 1 ? RIGHT : LEFT;
        if (strchr(all, *letter) == letter && (is_needed || is_shared)) {
            groups[group][strlen(groups[group])] = *letter;
            sizes[group] *= left > right ? left : right;
        }
    }
    snprintf(order, sizeof order, "%s%s%s", groups[BOTH], groups[LEFT], groups[DEPTH]);
    const th_value first = th_reshape(arranged(a, order), sizes[BOTH], sizes[LEFT], sizes[DEPTH]);
    snprintf(order, sizeof order, "%s%s%s", groups[BOTH], groups[DEPTH], groups[RIGHT]);
    const th_value second = th_reshape(arranged(b, order), sizes[BOTH], sizes[DEPTH], sizes[RIGHT]);
    term result = {0};
    int64_t dims[TH_MAX_RANK + 1];
    uint32_t rank = 0;
    for (int group = BOTH; group <= RIGHT; group++)
        for (const char *letter = groups[group]; *letter && rank <= TH_MAX_RANK; letter++, rank++) {
            result.letters[rank] = *letter;
            dims[rank] = length_of(length_of(a, *letter) > 1 ? a : b, *letter);
        }
    result.value =
        th_unary_listed(TH_OP_RESHAPE, th_matmul(first, second), TH_ATTRIBUTE_DIMS, dims, rank);
    return result;
}

static th_value einsum(call *op)
{
    const char *at = text(op, "equation", ""), *arrow = strstr(at, "->");
    term so_far = {0}, wanted = {0};
    if (!arrow || strlen(at) > 200)
        return refuse(op, "trainhost needs its equation with \"->\"");
    read_letters(&wanted, arrow + 2, strlen(arrow + 2), op->shape.rank);
    for (size_t i = 0; i < list_length(op, "tensors") && at < arrow; i++) {
        tensor *next = list_tensor(op, "tensors", i);
        term factor = {.value = next && next->value.graph ? tensor_read(next)
                                                          : refuse(op, "it lacks an operand")};
        const size_t length = strcspn(at, ",-");
        read_letters(&factor, at, length, th_shape_of(factor.value).rank);
        for (const char *letter = factor.letters; *letter; letter++)
            if (strchr(letter + 1, *letter))
                return refuse(op, "trainhost lacks the diagonals of einsum");
        at += length + 1;
        char later[256];
        snprintf(later, sizeof later, "%s%s", wanted.letters, at);
        so_far = i ? contracted(&so_far, &factor, later) : factor;
    }
    return so_far.value.graph ? th_reshape_to(arranged(&so_far, wanted.letters), op->shape)
                              : refuse(op, "it lacks an operand");
}

/* clang-format off */
const operator_row product_operators[] = {
    {"linear", .describe = linear},
    {"matmul mm bmm mv dot", .describe = matmul},
    {"addmm baddbmm", .describe = add_product},
    {"outer", .describe = outer},
    {"einsum", .describe = einsum, .flags = TAKES_NO_VALUE},
    {"scaled_dot_product_attention", .describe = attention},
    {0},
};
/* clang-format on */
