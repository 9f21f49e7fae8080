/* What a task or a model's outputs can get wrong, and the message for each. */
#include "check.h"
#include "graph/model_program.h"

static enum {
    NO_LOSS,
    TWO_LOSSES,
    LOSS_OF_MANY,
    SUM_TWICE,
    ODD_NAME,
    HOSTS_NAME,
    METRIC_TWICE,
    NO_DIRECTION,
    LARGE_SUM,
    FOREIGN_VALUE,
    OUTPUT_TWICE,
    ODD_OUTPUT,
    MISTAKES
} mistake;

static const char *const messages[MISTAKES] = {
    [NO_LOSS] = "describes no loss",
    [TWO_LOSSES] = "its loss twice",
    [LOSS_OF_MANY] = "one number each, but one is [2, 300]",
    [SUM_TWICE] = "the sum \"count\", which is there already",
    [ODD_NAME] = "names a metric \"F 1\"",
    [HOSTS_NAME] = "as the host names its own",
    [METRIC_TWICE] = "train/loss, which is there already",
    [NO_DIRECTION] = "whether a higher or a lower f1 is better",
    [LARGE_SUM] = "leave them to evaluations",
    [FOREIGN_VALUE] = "a value that this description did not make",
    [OUTPUT_TWICE] = "two outputs named \"logits\"",
    [ODD_OUTPUT] = "names an output \"a/b\"",
};

static th_value describe_model(th_scope root, th_value x, const th_model_context *context)
{
    if (mistake == OUTPUT_TWICE || mistake == ODD_OUTPUT)
        context->output(context, mistake == ODD_OUTPUT ? "a/b" : "logits", x);
    return th_linear(root, "fc", x, 300);
}

static void describe_task(const th_objective *goal)
{
    static const char *const metrics[MISTAKES] = {
        [ODD_NAME] = "F 1", [HOSTS_NAME] = "lr", [METRIC_TWICE] = "loss", [NO_DIRECTION] = "f1"};
    const th_value y = goal->output(goal, NULL), count = th_number(y, 2);
    for (int i = mistake == NO_LOSS ? 0 : mistake == TWO_LOSSES ? 2 : 1; i > 0; i--)
        goal->loss(goal, mistake == LOSS_OF_MANY ? y : th_sum(y), count);
    goal->sum(goal, mistake == SUM_TWICE ? "count" : "other",
              mistake == LARGE_SUM       ? th_sum_over(y, 0)
              : mistake == FOREIGN_VALUE ? goal->target
                                         : count);
    if (metrics[mistake])
        goal->metric(goal, metrics[mistake], mistake == NO_DIRECTION ? 0 : TH_LOWER_IS_BETTER);
}

static double measure(const char *name, const th_totals *totals)
{
    return th_total(totals, name);
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    const bound_task task = {.table = &(th_task){.describe = describe_task, .measure = measure}};
    const model_recipe recipe = {.model = &(th_model){.describe = describe_model},
                                 .input_count = 1,
                                 .inputs = {{.shape = {TH_FLOAT32, 1, {3}}}},
                                 .task = &task};
    for (mistake = 0; mistake < MISTAKES; mistake++) {
        variables all = {0};
        th_error error = {""};
        model_program made;
        th_status status = model_program_build(&recipe, TH_PROGRAM_TRAIN, 2, &all, &made, &error);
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
