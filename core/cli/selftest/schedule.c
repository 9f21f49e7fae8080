/* The promises of trainhost/schedule.h. */
#include "selftest.h"

#include <inttypes.h>

#define EPOCH_STEPS 10
#define MOST_STEPS 1000
#define GUARD 12345.0

typedef struct length {
    int64_t total, warmup;
} length;

static const length lengths[] = {{MOST_STEPS, 0}, {100, 15}, {1, 0}, {2, 1}, {5, 5}, {5, 9}};

static double state[2 * TH_SCHEDULE_STATE];

static th_schedule_context begin(length run)
{
    for (size_t i = 0; i < TH_COUNT(state); i++)
        state[i] = i < TH_SCHEDULE_STATE ? 0 : GUARD;
    return (th_schedule_context){.size = sizeof(th_schedule_context),
                                 .options = &tested.options->reader,
                                 .base_rate = 0.1,
                                 .total_steps = run.total,
                                 .warmup_steps = run.warmup,
                                 .state = state};
}

/* The metric improves, then stalls, and is once not a number. */
static void evaluate(const th_schedule_context *context, int64_t epoch)
{
    if (!tested.plugin->schedule.observe)
        return;
    tested.plugin->schedule.observe(context, epoch == 7 ? NAN : 1 / (double)MIN(epoch, 3));
    for (size_t i = 0; i < TH_COUNT(state); i++)
        require(i < TH_SCHEDULE_STATE ? isfinite(state[i]) : state[i] == GUARD,
                "`observe` sets state[%zu] to %g; there are %d, and they must be finite", i,
                state[i], TH_SCHEDULE_STATE);
}

/* Each step's rate. */
static const double *follow(length run)
{
    double *rates = kept(memory_new(MOST_STEPS * sizeof *rates));
    const th_schedule_context context = begin(run);
    for (int64_t step = 0; step < run.total; step++) {
        if (step && step % EPOCH_STEPS == 0)
            evaluate(&context, step / EPOCH_STEPS);
        double before[TH_COUNT(state)];
        memcpy(before, state, sizeof state);
        rates[step] = tested.plugin->schedule.rate(&context, step);
        for (size_t i = 0; i < TH_COUNT(state); i++)
            require(state[i] == before[i], "`rate` changes the state");
    }
    return rates;
}

static void its_rates_are_finite_and_not_negative(void)
{
    for (const length *run = lengths; run < lengths + TH_COUNT(lengths); run++) {
        const double *rates = follow(*run);
        for (int64_t step = 0; step < run->total; step++)
            require(isfinite(rates[step]) && rates[step] >= 0,
                    "it gives %g after %" PRId64 " of %" PRId64
                    " steps, with a warm-up of %" PRId64,
                    rates[step], step, run->total, run->warmup);
    }
}

static void it_remembers_only_through_its_state(void)
{
    const double *first = follow(lengths[0]);
    const double *again = follow(lengths[0]);
    for (int step = 0; step < MOST_STEPS; step++)
        require(first[step] == again[step],
                "step %d gets %g, and in a second run %g; a resume would differ", step, first[step],
                again[step]);
}

static void it_names_the_metric_that_it_observes(void)
{
    if (!tested.plugin->schedule.observe)
        check_skip("it observes none");
    require(options_find(tested.options, "monitor"),
            "without the option `monitor`, `observe` is never called");
}

th_status schedule_suite(th_error *error)
{
    (void)error;
    static const pace usual = {
        .batch_size = 4, .epoch_samples = 4 * EPOCH_STEPS, .epoch_batches = EPOCH_STEPS};
    static const check checks[] = {CHECK(its_rates_are_finite_and_not_negative),
                                   CHECK(it_remembers_only_through_its_state),
                                   CHECK(it_names_the_metric_that_it_observes)};
    tested.options->pace = &usual;
    checks_run(checks, TH_COUNT(checks));
    return TH_OK;
}
