#include "engine/crosscheck.h"

#include "base/random.h"
#include "plugin/defaults.h"

#define SAMPLES 4

/* A ReLU that rounding flips can move a small model's gradient far, but not for every input. */
#define ATTEMPTS 3

/* Some models amplify rounding. So the processor also runs on weights that are shaken by a few
 * roundings, and this many times the change that it sees is allowed on top. */
#define SENSITIVITY_FACTOR 3

static const struct allowance {
    double outputs, gradients; /* the difference's length, as a share of the expected length */
    /* A gradient that is 0 but for rounding has no length of its own, and gets this share of all.
     */
    double floor;
    float shake;
} allowances[] = {
    [TH_PRECISION_FP32] = {1e-3, 0.03, 1e-3, 0x1p-20F},
    [TH_PRECISION_TF32] = {0.01, 0.15, 0.01, 0x1p-10F},
    [TH_PRECISION_BF16] = {0.05, 0.3, 0.05, 0x1p-7F},
};

/* Each has the program that its backend's claims give. */
typedef struct side {
    model_program made;
    const th_backend *table;
    void *backend, *plan;
    float *results; /* the gradients, the task's sums, and any outputs of the model */
} side;

typedef struct check {
    model_recipe recipe;
    uint32_t kind;
    variables *all;
    int64_t sums_at, loss_at, outputs_at, floats; /* in the results */
    void *inputs[MOST_MODEL_INPUTS + 1];
    float *values; /* of one variable */
    side processor, device;
    float *shaken; /* the processor's results */
} check;

static float between_signs(uint64_t bits)
{
    return (float)(bits >> 40) * 0x1p-23F - 1;
}

/* How many different integers an input may hold. Where nothing shows it, 0 and 1 will do. */
static int64_t choices_for(const check *self, const th_program *program, int32_t input)
{
    const uint32_t kind = self->recipe.task->table->target_kind;
    if (program->tensors[input].at == self->recipe.input_count && kind != TH_TARGET_ANY)
        return self->recipe.classes;
    int64_t choices = INT64_MAX;
    for (const th_node *node = program->nodes; node < program->nodes + program->node_count; node++)
        if (node->operation == TH_OP_EMBEDDING && node->inputs[0] == input)
            choices = MIN(choices, program->tensors[node->inputs[1]].shape.dims[0]);
    return choices == INT64_MAX ? 2 : choices;
}

static void make_inputs(check *self, uint64_t attempt)
{
    const th_program *program = &self->processor.made.graph->program;
    for (int32_t id = 0; id < program->tensor_count; id++) {
        const th_tensor *input = &program->tensors[id];
        if (input->place != TH_PLACE_INPUT)
            continue;
        free(self->inputs[input->at]);
        void *data = self->inputs[input->at] = memory_new((size_t)th_shape_bytes(&input->shape));
        const uint64_t key = random_bits(attempt, input->at),
                       choices = choices_for(self, program, id);
        for (int64_t i = 0, count = th_shape_count(&input->shape); i < count; i++)
            if (input->shape.type == TH_INT64)
                ((int64_t *)data)[i] = (int64_t)(random_bits(key, i) % choices);
            else if (input->at == self->recipe.input_count) /* they may be probabilities */
                ((float *)data)[i] = fmaxf(between_signs(random_bits(key, i)), 0);
            else
                ((float *)data)[i] = between_signs(random_bits(key, i));
    }
}

static th_status write_weights(const check *self, const side *on, float shake, th_error *error)
{
    const variables *all = self->all;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        if (each->role == TH_ROLE_COUNTER || variable_is_optimizers(each))
            continue;
        int64_t count = th_shape_count(&each->shape);
        variable_initialize(each, 0, self->values);
        for (int64_t i = 0; shake > 0 && i < count; i++)
            self->values[i] *= 1 + shake * between_signs(random_bits(each->at, i));
        TH_TRY(on->table->write(on->backend, TH_PLACE_STATE, variable_place(each, self->kind),
                                count, self->values, error));
    }
    return TH_OK;
}

/* An evaluation's outputs, as places in the results. The caller frees the list. */
static void **point_outputs(const check *self, const model_program *made, float *results)
{
    const objective *described = &made->objective;
    void **outputs = memory_new((made->outputs.count + described->sums.count) * sizeof *outputs);
    float *next = results + self->outputs_at;
    for (size_t i = 0; i < made->outputs.count; i++) {
        outputs[i] = next;
        next += th_shape_count(&made->outputs.items[i].shape);
    }
    objective_point_outputs(described, results + self->sums_at, outputs);
    return outputs;
}

static th_status run_side(const check *self, const side *on, float shake, float *results,
                          th_error *error)
{
    TH_TRY(write_weights(self, on, shake, error));
    void **outputs =
        self->kind == TH_PROGRAM_TRAIN ? NULL : point_outputs(self, &on->made, results);
    const th_run run = {.size = sizeof run,
                        .inputs = (const void *const *)self->inputs,
                        .outputs = outputs,
                        .scalars = (const double[]){1}};
    th_status status = on->table->run(on->backend, on->plan, &run, error);
    free(outputs);
    TH_TRY(status);
    return on->table->read(on->backend, TH_PLACE_GRADIENT, 0,
                           model_program_gradient_floats(&on->made), results, error);
}

/* Of a - b, where b may be NULL. */
static double length_of(const float *a, const float *b, int64_t first, int64_t count)
{
    double squares = 0;
    for (int64_t i = first; i < first + count; i++) {
        double difference = (double)a[i] - (b ? b[i] : 0);
        squares += difference * difference;
    }
    return sqrt(squares);
}

typedef struct stretch {
    const char *what, *name;
    int64_t first, count;
    double tolerance, floor;
} stretch;

/* What is not finite on the processor proves nothing. */
static th_status compare_stretch(const check *self, stretch part, bool is_shaken, th_error *error)
{
    const float *expected = self->processor.results;
    double scale = length_of(expected, NULL, part.first, part.count) + part.floor;
    double allowed = part.tolerance * scale;
    if (is_shaken)
        allowed += SENSITIVITY_FACTOR * length_of(self->shaken, expected, part.first, part.count);
    double off = length_of(self->device.results, expected, part.first, part.count);
    if (off <= allowed || !isfinite(allowed))
        return TH_OK;
    return th_fail(error, TH_FAILED, "%s%s differs by %.3g%%", part.what, part.name,
                   100 * off / scale);
}

static th_status compare(const check *self, const struct allowance *allowed, bool is_shaken,
                         th_error *error)
{
    const variables *all = self->all;
    const stretch loss = {"the loss",       "",  self->loss_at, !self->recipe.is_alone,
                          allowed->outputs, 0.01};
    const stretch outputs = {
        "the output", "", self->outputs_at, self->floats - self->outputs_at, allowed->outputs, 0};
    TH_TRY(compare_stretch(self, loss, is_shaken, error));
    TH_TRY(compare_stretch(self, outputs, is_shaken, error));
    double floor =
        allowed->floor * length_of(self->processor.results, NULL, 0, all->gradient_floats);
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++)
        if (each->gradient_at != NO_GRADIENT)
            TH_TRY(
                compare_stretch(self,
                                (stretch){"the gradient of ", each->name, each->gradient_at,
                                          th_shape_count(&each->shape), allowed->gradients, floor},
                                is_shaken, error));
    return TH_OK;
}

static th_status make_attempts(check *self, const struct allowance *allowed, th_error *error)
{
    for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        make_inputs(self, attempt);
        TH_TRY(run_side(self, &self->processor, 0, self->processor.results, error));
        TH_TRY(run_side(self, &self->device, 0, self->device.results, error));
        if (compare(self, allowed, false, error) == TH_OK)
            return TH_OK;
        TH_TRY(run_side(self, &self->processor, allowed->shake, self->shaken, error));
        if (compare(self, allowed, true, error) == TH_OK)
            return TH_OK;
    }
    return th_fail(
        error, TH_FAILED,
        "it does not compute this model as the processor does: %s. The device, its driver or "
        "the backend is at fault; set [run] backend = " DEFAULT_BACKEND " to go on",
        error->message);
}

static th_status side_open(const check *self, side *on, const component *part,
                           th_backend_context context, th_error *error)
{
    model_recipe recipe = self->recipe;
    recipe.backend = &part->plugin->backend;
    recipe.precision = context.precision;
    TH_TRY(model_program_build(&recipe, self->kind, SAMPLES, self->all, &on->made, error));
    context.options = &part->options->reader;
    TH_TRY(part->plugin->backend.create(&context, &on->backend, error));
    on->table = &part->plugin->backend;
    TH_TRY(on->table->compile(on->backend, &on->made.graph->program, &on->plan, error));
    return on->table->reserve(on->backend, error);
}

static void side_close(side *on)
{
    if (on->table)
        on->table->destroy(on->backend);
    on->table = NULL;
    model_program_free(&on->made);
}

static th_status allocate_results(check *self, th_error *error)
{
    const model_program *made = &self->processor.made;
    const objective *described = &made->objective;
    const bool trains = self->kind == TH_PROGRAM_TRAIN;
    self->sums_at = self->all->gradient_floats;
    self->loss_at = self->sums_at + (trains ? described->sums.items[SUM_LOSS].at : SUM_LOSS);
    self->outputs_at = self->sums_at + (trains ? described->summed_floats : described->totals);
    self->floats = self->outputs_at;
    for (size_t i = 0; i < made->outputs.count && !trains; i++)
        self->floats += th_shape_count(&made->outputs.items[i].shape);

    const uint64_t bytes = 3 * (uint64_t)self->floats * sizeof(float);
    TH_TRY(memory_large(bytes + variables_largest_bytes(self->all), "checking the backend",
                        (void **)&self->processor.results, error));
    memset(self->processor.results, 0, bytes);
    self->device.results = self->processor.results + self->floats;
    self->shaken = self->device.results + self->floats;
    self->values = self->shaken + self->floats;
    return TH_OK;
}

/* fp32 comes first, since only there can the comparison be strict. */
static th_status check_precisions(check *self, const run_config *config, th_backend_context context,
                                  th_error *error)
{
    const uint32_t precisions[] = {TH_PRECISION_FP32, context.precision};
    context.precision = TH_PRECISION_FP32;
    TH_TRY(side_open(self, &self->processor, &config->reference_backend, context, error));
    TH_TRY(allocate_results(self, error));
    for (int i = 0; i < (precisions[1] == TH_PRECISION_FP32 ? 1 : 2); i++) {
        context.precision = precisions[i];
        side_close(&self->device);
        TH_TRY(side_open(self, &self->device, &config->backend, context, error));
        TH_TRY(make_attempts(self, &allowances[context.precision], error));
    }
    return TH_OK;
}

th_status crosscheck(const run_config *config, const th_backend_context *context,
                     model_recipe recipe, uint32_t kind, variables *all, th_error *error)
{
    recipe.gives_outputs = true;
    check self = {.recipe = recipe, .kind = kind, .all = all};
    th_status status = check_precisions(&self, config, *context, error);
    side_close(&self.device);
    side_close(&self.processor);
    for (size_t i = 0; i < TH_COUNT(self.inputs); i++)
        free(self.inputs[i]);
    free(self.processor.results);
    return status;
}
