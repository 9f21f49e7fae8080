/* The promises of trainhost/task.h, with a model of one layer. */
#include "train/task.h"
#include "base/message.h"
#include "plugin/defaults.h"
#include "rig.h"

#define SAMPLES 6
#define FIRST_PIECE 4
#define CLASSES 7
#define SIDE 4

/* clang-format off */
#define IMAGE {TH_FLOAT32, 3, {3, SIDE, SIDE}}
/* clang-format on */

/* The first of these that is of the task's kind and that it takes. */
static const struct {
    uint32_t kind;
    th_shape sample, target;
} usual[] = {
    {TH_TARGET_CLASSES, IMAGE, {TH_INT64, 0, {0}}},
    {TH_TARGET_CLASSES, {TH_FLOAT32, 2, {5, 3}}, {TH_INT64, 1, {5}}},
    {TH_TARGET_REALS, IMAGE, {TH_FLOAT32, 1, {CLASSES}}},
    {TH_TARGET_LABELS, IMAGE, {TH_FLOAT32, 1, {CLASSES}}},
    {TH_TARGET_MASK, IMAGE, {TH_INT64, 2, {SIDE, SIDE}}},
};

static model_recipe recipe;
static bound_task task;

static th_value describe_model(th_scope root, th_value x, const th_model_context *context)
{
    if (recipe.target.rank == 2)
        return th_conv2d(root, "scores", x, (th_conv){.channels = CLASSES, .kernel = 1});
    x = th_linear(root, "scores", th_shape_of(x).rank == 4 ? th_flatten(x) : x, CLASSES);
    if (context->input_count == 1)
        return x;
    return th_scale(th_sum(th_multiply(x, x)), 1 / (double)th_dim(x, 0));
}

static th_status try_shapes(th_shape sample, th_shape target)
{
    static const th_model model = {.size = sizeof model, .describe = describe_model};
    static const int64_t class_counts[CLASSES] = {1, 2, 3, 4, 5, 6, 7};
    recipe = rig_recipe(&model, sample, target, CLASSES);
    rig_bind_task(&recipe, &task, tested.plugin);
    TH_TRY(task_ask_for_plan(&task, &check_error));
    task.context.class_counts = task.plan.counts_classes ? class_counts : NULL;
    variables all = {0};
    model_program made;
    th_status status =
        model_program_build(&recipe, TH_PROGRAM_EVALUATE, SAMPLES, &all, &made, &check_error);
    model_program_free(&made);
    variables_free(&all);
    return status;
}

static void it_describes_a_loss(void)
{
    const uint32_t kind = tested.plugin->task.target_kind;
    const char *first_cause = NULL;
    for (size_t i = 0; i < TH_COUNT(usual); i++) {
        if (usual[i].kind != kind && kind != TH_TARGET_ANY)
            continue;
        if (try_shapes(usual[i].sample, usual[i].target) == TH_OK)
            return;
        if (!first_cause)
            first_cause = kept(text_copy(check_error.message));
    }
    check_fail("%s", first_cause ? first_cause : "its table has no known `target_kind`");
}

/* A program on the reference backend. */
typedef struct piece {
    variables all;
    model_program made;
    rig on;
} piece;

static void piece_open(piece *part, uint32_t kind, int64_t samples)
{
    *part = (piece){0};
    const plugin *backend = rig_backend(REFERENCE_BACKEND);
    recipe.backend = &backend->backend;
    require_ok(model_program_build(&recipe, kind, samples, &part->all, &part->made, &check_error));
    require(rig_open(&part->on, backend, &part->all, part->made.graph), "%s", check_error.message);
}

static void piece_close(piece *part)
{
    rig_close(&part->on);
    model_program_free(&part->made);
    variables_free(&part->all);
}

static void require_sums_add_up(uint32_t kind)
{
    static const int64_t firsts[] = {0, 0, FIRST_PIECE};
    static const int64_t counts[] = {SAMPLES, FIRST_PIECE, SAMPLES - FIRST_PIECE};
    piece parts[3];
    const double *totals[3];
    const objective *whole = &parts[0].made.objective;
    for (int i = 0; i < 3; i++) {
        piece_open(&parts[i], kind, counts[i]);
        require(objective_agrees(whole, &parts[i].made.objective),
                "it describes other sums or metrics for another batch size");
        totals[i] = rig_run_model(&parts[i].on, &recipe, &parts[i].made, firsts[i], 1, false);
    }
    for (const objective_sum *sum = whole->sums.items; sum < whole->sums.items + whole->sums.count;
         sum++)
        for (int64_t at = sum->first; at < sum->first + sum->count; at++)
            require(fabs(totals[0][at] - totals[1][at] - totals[2][at]) <=
                        1e-4 * (fabs(totals[1][at]) + fabs(totals[2][at])),
                    "\"%s\" is %g for a batch, but %g and %g for its pieces; is it a mean?",
                    sum->name, totals[0][at], totals[1][at], totals[2][at]);
    for (int i = 0; i < 3; i++)
        piece_close(&parts[i]);
}

static void its_sums_add_up_over_the_pieces_of_a_batch(void)
{
    require_sums_add_up(TH_PROGRAM_TRAIN);
    require_sums_add_up(TH_PROGRAM_EVALUATE);
}

static void its_metrics_are_numbers(void)
{
    static const uint32_t kinds[] = {TH_PROGRAM_TRAIN, TH_PROGRAM_EVALUATE};
    for (size_t k = 0; k < TH_COUNT(kinds); k++) {
        piece part;
        piece_open(&part, kinds[k], SAMPLES);
        const objective *described = &part.made.objective;
        const double *totals = rig_run_model(&part.on, &recipe, &part.made, 0, 1, false);
        for (size_t i = 0; i < described->metrics.count; i++)
            require(isfinite(objective_measure(described, i, totals)),
                    "%s is not; does it read a sum that is not there?",
                    described->metrics.items[i].logged);
        piece_close(&part);
    }
}

static void its_loss_falls_against_the_gradient(void)
{
    piece part;
    piece_open(&part, TH_PROGRAM_TRAIN, SAMPLES);
    const double before = rig_run_model(&part.on, &recipe, &part.made, 0, 1, false)[SUM_LOSS];
    rig_descend(&part.on, 1e-2, kept(memory_new(part.all.list.count)));
    const double after = rig_run_model(&part.on, &recipe, &part.made, 0, 1, false)[SUM_LOSS];
    require(after < before, "a small step takes it from %g to %g", before, after);
    piece_close(&part);
}

/* The input, and then the mixed targets, which start as `filler`. */
static buffer mix_once(int filler)
{
    const size_t input_bytes = SAMPLES * (size_t)th_shape_bytes(task.context.inputs);
    const size_t bytes = input_bytes + SAMPLES * (size_t)th_shape_bytes(&task.plan.mixed_target);
    char *both = memset(kept(memory_new(bytes)), filler, bytes);
    memcpy(both, rig_make_input(&recipe, 0, SAMPLES), input_bytes);
    task.table->mix(&(th_mixing){.size = sizeof(th_mixing),
                                 .context = &task.context,
                                 .samples = SAMPLES,
                                 .random_key = 1,
                                 .inputs = (void *[]){both},
                                 .targets = rig_make_target(&recipe, 0, SAMPLES),
                                 .mixed_targets = both + input_bytes});
    return (buffer){both, bytes, bytes};
}

static void it_mixes_alike_each_time(void)
{
    const buffer first = mix_once(0), second = mix_once(1);
    require(memcmp(first.data, second.data, first.bytes) == 0,
            "it does not, or leaves a target unwritten, so a resume would differ");
}

th_status task_suite(th_error *error)
{
    (void)error;
    static const check first[] = {CHECK(it_describes_a_loss)};
    static const check checks[] = {
        CHECK(its_sums_add_up_over_the_pieces_of_a_batch), CHECK(its_metrics_are_numbers),
        CHECK(its_loss_falls_against_the_gradient), CHECK(it_mixes_alike_each_time)};
    if (!checks_run(first, TH_COUNT(first)) || !recipe.model)
        return TH_OK;
    message_info("testing with targets of %s", shape_text(&recipe.target).text);
    checks_run(checks, TH_COUNT(checks) - !task.plan.mixes);
    return TH_OK;
}
