#include "comparison.h"

/* The gradient of a bias before a batch norm is 0 but for rounding, and has no scale of its own. So
 * a vector's scale is at least this share of the largest gradient's. */
#define GRADIENT_FLOOR 0.1

static double largest_finite(const float *floats, int64_t count)
{
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(floats[i]))
            largest = fmax(largest, fabsf(floats[i]));
    return largest;
}

static void assert_close(const trial *tried, const char *what, const char *name, const float *got,
                         const float *expected, int64_t count, double floor, double tolerance)
{
    double allowed = tolerance * fmax(largest_finite(expected, count), floor);
    for (int64_t i = 0; i < count; i++)
        if (got[i] != expected[i] && !(isnan(got[i]) && isnan(expected[i])) &&
            !(fabs((double)got[i] - expected[i]) <= allowed))
            fail_msg("%s %s[%lld] is %.9g, not within %.3g of %.9g (key %llu)", what, name,
                     (long long)i, got[i], allowed, expected[i],
                     (unsigned long long)tried->described->tangle);
}

void assert_outcomes_close(const trial *tried, const outcome *got, const outcome *expected,
                           double tolerance)
{
    double floor = GRADIENT_FLOOR * largest_finite(expected->gradients, tried->all.gradient_floats);
    const th_program *program = &tried->built->program;
    if (program->kind != TH_PROGRAM_TRAIN)
        floor = 0;
    for (int32_t i = 0; i < program->tensor_count; i++) {
        const th_tensor *each = &program->tensors[i];
        if (each->place != TH_PLACE_OUTPUT)
            continue;
        int64_t at = trial_output_at(tried, each->at);
        assert_close(tried, "tensor", text_number(i).text, got->outputs + at,
                     expected->outputs + at, th_shape_count(&each->shape),
                     each->shape.rank == 1 ? floor : 0, tolerance);
    }
    for (size_t i = 0; i < tried->all.list.count; i++) {
        const variable *each = &tried->all.list.items[i];
        int64_t count = th_shape_count(&each->shape), at = each->gradient_at;
        if (each->role != TH_ROLE_COUNTER)
            assert_close(tried, "state", each->name, got->state + each->at,
                         expected->state + each->at, count, 0, tolerance);
        if (at != NO_GRADIENT)
            assert_close(
                tried, "gradient", each->name, got->gradients + at, expected->gradients + at, count,
                each->shape.rank == 1 || tried->described->may_cancel ? floor : 0, tolerance);
    }
}

void assert_outcomes_identical(const trial *tried, const outcome *a, const outcome *b)
{
    assert_true(!memcmp(a->state, b->state, tried->all.state_floats * sizeof(float)));
    assert_true(!memcmp(a->gradients, b->gradients, tried->all.gradient_floats * sizeof(float)));
    assert_true(!memcmp(a->outputs, b->outputs,
                        trial_output_at(tried, tried->output_ends.count) * sizeof(float)));
}

void poison(const runner *on, const trial *tried)
{
    trial poisoned = *tried;
    poisoned.state = memory_new((tried->all.state_floats + 1) * sizeof(float));
    memset(poisoned.state, 0xFF, tried->all.state_floats * sizeof(float));
    outcome result;
    th_error error;
    assert_ok(runner_run(on, &poisoned, false, &result, &error), &error);
    outcome_free(&result);
    free(poisoned.state);
}

outcome accumulated(const trial *tried, const outcome *replaced)
{
    outcome sum = *replaced;
    sum.gradients = memory_new((tried->all.gradient_floats + 1) * sizeof(float));
    for (int64_t i = 0; i < tried->all.gradient_floats; i++)
        sum.gradients[i] = tried->gradients[i] + replaced->gradients[i];
    return sum;
}
