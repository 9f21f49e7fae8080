/* A faulty description gets its first error, whatever it goes on to do. */
#include "check.h"
#include "graph/model_program.h"

enum mistake {
    SHAPES_DIFFER,
    NOT_FLATTENED,
    UNKNOWN_OPERATION,
    UNKNOWN_ATTRIBUTE,
    ZERO_STRIDE,
    HOSTS_OPERATION,
    TOO_MANY_INPUTS,
    HUGE_LAYER,
    EMPTY_LAYER,
    TWO_SHAPES,
    BAD_NAME,
    FOREIGN_VALUE,
    DEPENDS_ON_BATCH,
    FLOATS_AS_IDS,
    IMAGES_AS_SEQUENCES,
    NO_STEPS,
    BAD_PROBABILITY,
    UNEVEN_GROUPS,
    WIDE_KERNEL,
    UNLIKE_IMAGES,
    NO_BROADCAST,
    WIDE_PADDING,
    SMALL_FOR_CEILING,
    NO_SUCH_AXIS,
    AXIS_TWICE,
    TOO_FEW_AXES,
    UNEVEN_RESHAPE,
    TOO_MANY_AXES,
    LONG_SLICE,
    UNLIKE_FACTORS,
    UNLIKE_INDEX,
    UNEVEN_HEADS,
    NO_SECOND_OUTPUT,
    MISTAKES,
};

static const char *const messages[MISTAKES] = {
    [SHAPES_DIFFER] = "add after conv: the shapes [2, 3, 8, 8] and [2, 3, 6, 6] differ",
    [NOT_FLATTENED] = "early: needs rows [N, features], but gets images; flatten them",
    [UNKNOWN_OPERATION] = "no operation 999",
    [UNKNOWN_ATTRIBUTE] = "no attribute 999",
    [ZERO_STRIDE] = "its stride cannot be 0",
    [HOSTS_OPERATION] = "no operation 1002",
    [TOO_MANY_INPUTS] = "relu: takes 1 inputs, not 2",
    [HUGE_LAYER] = "is too large",
    [EMPTY_LAYER] = "is empty",
    [TWO_SHAPES] = "fc.weight is declared as [5, 192], and again as [4, 5]",
    [BAD_NAME] = "\"a b\" is no name",
    [FOREIGN_VALUE] = "did not make",
    [DEPENDS_ON_BATCH] = "batch1.weight exists only for some batches",
    [FLOATS_AS_IDS] = "embedding: needs the ids of words, but gets floats",
    [IMAGES_AS_SEQUENCES] = "rnn: needs sequences [N, T, features], but gets [2, 3, 8, 8]",
    [NO_STEPS] = "last_step: needs sequences [N, T, features], but gets [2, 192]",
    [BAD_PROBABILITY] = "its probability cannot be 1.5",
    [UNEVEN_GROUPS] = "conv: 2 groups do not divide 3 channels in and 4 out",
    [WIDE_KERNEL] = "conv: its input of 8x8 is smaller than its 1x9 window",
    [UNLIKE_IMAGES] = "concat: the shapes [2, 3, 8, 8] and [2, 3, 4, 4] differ in more than",
    [NO_BROADCAST] = "multiply: the shapes [2, 3, 8, 8] and [2, 3, 2, 2] differ, and cannot",
    [WIDE_PADDING] = "avg_pool2d: the padding must be at most half the window",
    [SMALL_FOR_CEILING] = "max_pool2d: its input of 8x8 is smaller than its 10x10 window",
    [NO_SUCH_AXIS] = "softmax: [2, 3, 8, 8] has no axis 4",
    [AXIS_TWICE] = "permute: it names axis 3 twice",
    [TOO_FEW_AXES] = "permute: needs all the axes",
    [UNEVEN_RESHAPE] = "[2, 3, 8, 8] cannot take the shape [5, -1]",
    [TOO_MANY_AXES] = "at most 6 dimensions",
    [LONG_SLICE] = "reaches element 8 of an axis that has 8",
    [UNLIKE_FACTORS] = "matmul: needs [..., M, K] and [..., K, N]",
    [UNLIKE_INDEX] = "the index [2, 1, 8, 8] does not fit",
    [UNEVEN_HEADS] = "attention: needs [N, H, T, D]",
    [NO_SECOND_OUTPUT] = "output 1 of an operation that has none",
};

static enum mistake mistake;

static th_value make_mistake_in_shapes(th_value x)
{
    switch (mistake) {
    case NO_SUCH_AXIS:
        return th_softmax(x, 4);
    case AXIS_TWICE:
        return th_permute(x, 0, 1, 3, -1);
    case TOO_FEW_AXES:
        return th_permute(x, 1, 0);
    case UNEVEN_RESHAPE:
        return th_reshape(x, 5, -1);
    case TOO_MANY_AXES:
        return th_reshape(x, 1, 1, 1, 1, 1, 1, -1);
    case LONG_SLICE:
        return th_slice(x, 2, 0, 5, 2);
    case UNLIKE_FACTORS:
        return th_matmul(x, th_flatten(x));
    case UNLIKE_INDEX:
        return th_gather(x, 3, th_argmax(x, 1));
    case UNEVEN_HEADS:
        return th_attention(x, th_narrow(x, 1, 0, 2), th_narrow(x, 1, 0, 2), (th_attend){0});
    case NO_SECOND_OUTPUT:
        return x.graph->output(th_relu(x), 1);
    default:
        return x;
    }
}

static th_value make_mistake(th_scope root, th_value x)
{
    switch (mistake) {
    case SHAPES_DIFFER:
        return th_add(x, th_conv2d(root, "conv", x, (th_conv){.channels = 3, .kernel = 3}));
    case NOT_FLATTENED:
        return th_linear(root, "early", x, 4);
    case UNKNOWN_OPERATION:
        return th_unary(999, x);
    case UNKNOWN_ATTRIBUTE:
        return x.graph->apply(x.graph, TH_OP_RELU, &x, 1, &(th_attribute){999, 1}, 1);
    case ZERO_STRIDE:
        return th_max_pool2d(x, 2, 0, 0);
    case HOSTS_OPERATION:
        return th_binary(TH_OP_CONV2D_BACKWARD_DATA, x, x);
    case TOO_MANY_INPUTS:
        return th_binary(TH_OP_RELU, x, x);
    case HUGE_LAYER:
        return th_conv2d(root, "conv", x, (th_conv){.channels = INT32_MAX, .kernel = 60000});
    case EMPTY_LAYER:
        return th_linear(root, "none", th_flatten(x), 0);
    case TWO_SHAPES:
        return th_linear(root, "fc", th_flatten(x), 5);
    case BAD_NAME:
        return th_batch_norm(root, "a b", x);
    case FOREIGN_VALUE:
        return (th_value){x.graph, 12345};
    case DEPENDS_ON_BATCH:
        return th_batch_norm(root, th_dim(x, 0) == 1 ? "batch1" : "batch2", x);
    case FLOATS_AS_IDS:
        return th_embedding(root, "embedding", x, 10, 4);
    case IMAGES_AS_SEQUENCES:
        return th_lstm(root, "rnn", x, (th_recurrent){.hidden = 4});
    case NO_STEPS:
        return th_last_step(th_flatten(x));
    case BAD_PROBABILITY:
        return th_dropout(x, 1.5);
    case UNEVEN_GROUPS:
        return th_conv2d(root, "conv", x, (th_conv){.channels = 4, .kernel = 1, .groups = 2});
    case WIDE_KERNEL:
        return th_conv2d(root, "conv", x, (th_conv){.channels = 4, .kernel = 1, .kernel_width = 9});
    case UNLIKE_IMAGES:
        return th_concat(x, th_avg_pool2d(x, 2, 2, 0));
    case NO_BROADCAST:
        return th_multiply(x, th_adaptive_avg_pool2d(x, 2, 2));
    case WIDE_PADDING:
        return th_avg_pool2d(x, 3, 1, 2);
    case SMALL_FOR_CEILING:
        return th_max_pool2d_ceil(x, 10, 2, 0);
    default:
        return make_mistake_in_shapes(x);
    }
}

static th_value describe(th_scope root, th_value x, const th_model_context *context)
{
    x = th_flatten(make_mistake(root, x));
    return th_linear(root, "fc", th_relu(x), context->classes);
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    const th_model model = {.size = sizeof model, .describe = describe};
    const model_recipe recipe = {.model = &model,
                                 .classes = 4,
                                 .input_count = 1,
                                 .inputs = {{.shape = {TH_FLOAT32, 3, {3, 8, 8}}}},
                                 .is_alone = true};
    for (mistake = 0; mistake < MISTAKES; mistake++) {
        variables all = {0};
        th_error error = {""};
        th_status status = TH_OK;
        for (int64_t batch_size = 2; batch_size > 0 && status == TH_OK; batch_size--) {
            model_program made;
            status =
                model_program_build(&recipe, TH_PROGRAM_TRAIN, batch_size, &all, &made, &error);
            model_program_free(&made);
        }
        assert_mentions(error.message, messages[mistake]);
        assert_int_equal(status, TH_INVALID);
        variables_free(&all);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_mistake_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
