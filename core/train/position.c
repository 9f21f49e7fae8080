#include "train/position.h"

#include "base/message.h"
#include "data/order.h"
#include "plugin/defaults.h"

position position_new(void)
{
    return (position){.metrics = json_object(), .best_score = NAN, .best_headline = NAN};
}

void position_free(position *at)
{
    json_decref(at->metrics);
    at->metrics = NULL;
}

void position_forget_best(position *at)
{
    at->best = (checkpoint_name){0};
    at->best_score = at->best_headline = NAN;
    at->since_best = 0;
}

bool position_is_final(const position *at, const job *work)
{
    return at->step == job_total_steps(work) ||
           (at->evaluated_step == at->step && early_stop_is_due(&work->config, at->since_best));
}

/* A backend may lack the one that was asked for. */
static const char *precision_in_use(const engine *model)
{
    static const char *const names[] = {
        [TH_PRECISION_FP32] = "fp32", [TH_PRECISION_BF16] = "bf16", [TH_PRECISION_TF32] = "tf32"};
    uint32_t used =
        model->table->precision ? model->table->precision(model->backend) : TH_PRECISION_FP32;
    return used < TH_COUNT(names) ? names[used] : "unknown";
}

/* What the bits of a result depend on, beside the run's identity. */
static json_t *describe_environment(const job *work)
{
    const engine *model = &work->engine;
    int64_t microbatch = MIN(model->microbatch, work->config.train.batch_size);
    return json_pack("{ss ss so ss si si sI sb}", "version", TRAINHOST_VERSION, "backend",
                     work->config.backend.plugin->name, "variant",
                     json_printable(model->table->variant(model->backend)), "precision",
                     precision_in_use(model), "threads", work->config.threads, "ranks",
                     team_expected(), "microbatch", (json_int_t)microbatch, "recompute",
                     model->recomputes);
}

/* A list of numbers under each sum's name. */
static json_t *describe_epoch_sums(const epoch_sums *so_far, const job *work)
{
    const objective *described = engine_objective(&work->engine, TH_PROGRAM_TRAIN);
    json_t *all = json_object();
    for (size_t s = 0; s < described->sums.count; s++) {
        const objective_sum *sum = &described->sums.items[s];
        json_t *values = json_array();
        for (int64_t i = 0; i < sum->count; i++)
            json_array_append_new(values, json_number_or_null(so_far->totals[sum->first + i]));
        json_object_set_new(all, sum->name, values);
    }
    return all;
}

json_t *position_to_json(const position *at, const job *work, double seconds)
{
    const pace *run = &work->train.pace;
    json_t *schedule = json_array();
    for (size_t i = 0; i < TH_SCHEDULE_STATE; i++)
        json_array_append_new(schedule, json_number_or_null(at->schedule[i]));
    json_t *state = json_pack(
        "{si sI s{sI sI si} sI sI sf so}", "format", FORMAT_VERSION, "step", (json_int_t)at->step,
        "position", "epoch", (json_int_t)(at->step / run->epoch_batches), "samples",
        (json_int_t)(at->step % run->epoch_batches) * run->batch_size, "order", ORDER_VERSION,
        "optimizer_steps", (json_int_t)at->optimizer_steps, "evaluated_step",
        (json_int_t)at->evaluated_step, "seconds", at->earlier_seconds + seconds, "schedule",
        schedule);
    json_object_set_new(state, "best",
                        json_pack("{so ss? so so}", "checkpoint", checkpoint_name_json(at->best),
                                  "metric", at->best.attempt ? at->best_metric : NULL, "score",
                                  json_number_or_null(at->best_score), HEADLINE_METRIC,
                                  json_number_or_null(at->best_headline)));
    json_object_set_new(state, SINCE_BEST_KEY, json_integer(at->since_best));
    json_object_set_new(state, "weak_classes",
                        json_pack("{so so}", "last", json_printable(at->last_weak.text), "best",
                                  json_printable(at->best_weak.text)));
    json_object_set_new(state, "epoch_sums", describe_epoch_sums(&at->epoch, work));
    json_object_set_new(state, "keep", json_integer(work->config.keep));
    json_object_set_new(state, "metrics", json_deep_copy(at->metrics));
    json_object_set_new(state, "environment", describe_environment(work));
    json_object_set_new(state, "identity", job_identity(work));
    return state;
}

static void report_environment(const json_t *stored, const job *work)
{
    json_t *current = describe_environment(work);
    buffer changes = {0};
    const char *key;
    const json_t *is;
    json_object_foreach (current, key, is) {
        const json_t *was = json_object_get(stored, key);
        if (!was || json_equal(was, is))
            continue;
        char *before = text_trim(json_take_text(json_deep_copy(was), JSON_ENCODE_ANY));
        char *after = text_trim(json_take_text(json_deep_copy(is), JSON_ENCODE_ANY));
        buffer_print(&changes, "%s%s was %s and is %s", changes.bytes ? ", " : "", key, before,
                     after);
        free(before);
        free(after);
    }
    if (changes.data)
        message_warning("%s: the samples stay the same, but the result will not be that of an "
                        "unbroken run to the last bit",
                        changes.data);
    free(changes.data);
    json_decref(current);
}

static void read_best(position *at, const json_t *best)
{
    const char *name = json_member_text(best, "metric");
    if (!name || !checkpoint_name_parse(json_member_text(best, "checkpoint"), &at->best))
        return;
    snprintf(at->best_metric, sizeof at->best_metric, "%s", name);
    at->best_score = json_member_number(best, "score");
    at->best_headline = text_equal(name, EVAL_PREFIX HEADLINE_METRIC)
                            ? at->best_score
                            : json_member_number(best, HEADLINE_METRIC);
}

static void read_weak(weak_classes *into, const json_t *state, const char *key)
{
    const char *text = json_member_text(json_object_get(state, "weak_classes"), key);
    snprintf(into->text, sizeof into->text, "%s", text ? text : "");
}

/* They are of the epoch of the last step. */
static void read_epoch_sums(position *at, const json_t *stored, const job *work)
{
    const objective *described = engine_objective(&work->engine, TH_PROGRAM_TRAIN);
    at->epoch.number = (at->step - 1) / work->train.pace.epoch_batches;
    for (size_t s = 0; s < described->sums.count; s++) {
        const objective_sum *sum = &described->sums.items[s];
        for (int64_t i = 0; i < sum->count; i++) {
            const json_t *item = json_array_get(json_object_get(stored, sum->name), (size_t)i);
            at->epoch.totals[sum->first + i] = json_is_number(item) ? json_number_value(item) : NAN;
        }
    }
}

static void forget_metrics(position *at, const char *prefix)
{
    const char *name;
    json_t *ignored;
    void *next;
    json_object_foreach_safe(at->metrics, next, name, ignored) if (text_after(name, prefix))
        json_object_del(at->metrics, name);
}

th_status position_from_json(position *at, const checkpoint *saved, const job *work,
                             th_error *error)
{
    json_int_t step;
    json_int_t optimizer_steps;
    int order;
    json_int_t evaluated_step;
    json_t *schedule;
    json_t *metrics;
    json_error_t fault;
    position_free(at);
    *at = position_new();
    if (json_unpack_ex(saved->state, &fault, 0, "{sI s{si} sI sI sF so so}", "step", &step,
                       "position", "order", &order, "optimizer_steps", &optimizer_steps,
                       "evaluated_step", &evaluated_step, "seconds", &at->earlier_seconds,
                       "schedule", &schedule, "metrics", &metrics) != 0 ||
        step < 0 || optimizer_steps < 0)
        return th_fail(error, TH_DAMAGED, "%s: its " STATE_FILE " holds no position. %s",
                       saved->url, fault.text);
    if (order != ORDER_VERSION)
        return th_fail(error, TH_FAILED,
                       "%s: uses version %d of the data's order, and this trainhost knows only %d",
                       saved->url, order, ORDER_VERSION);
    at->step = step;
    at->optimizer_steps = optimizer_steps;
    at->evaluated_step = evaluated_step;
    const json_int_t since_best = json_integer_value(json_object_get(saved->state, SINCE_BEST_KEY));
    at->since_best = MIN(MAX(since_best, 0), INT32_MAX);
    for (size_t i = 0; i < TH_SCHEDULE_STATE; i++)
        at->schedule[i] = json_number_value(json_array_get(schedule, i));
    json_object_update(at->metrics, metrics);
    if (!job_split(&work->eval)) /* they would go stale */
        forget_metrics(at, EVAL_PREFIX);
    else
        read_weak(&at->last_weak, saved->state, "last");
    read_weak(&at->best_weak, saved->state, "best");
    read_epoch_sums(at, json_object_get(saved->state, "epoch_sums"), work);
    read_best(at, json_object_get(saved->state, "best"));
    report_environment(json_object_get(saved->state, "environment"), work);
    return TH_OK;
}

void position_restart_epoch(position *at, const checkpoint *saved, const job *work)
{
    const json_t *stored = json_object_get(json_object_get(saved->state, "position"), "epoch");
    const int64_t epoch = MAX(json_integer_value(stored), 0);
    at->evaluated_step = at->step = epoch * work->train.pace.epoch_batches;
    at->epoch = (epoch_sums){.number = epoch};
    message_warning("accept_repairs: [train] now has %s samples, so the run goes on with its "
                    "weights from the start of epoch %s, which is step %s",
                    text_number(work->train.samples).text, text_number(epoch + 1).text,
                    text_number(at->step).text);
}

void position_forget_scores(position *at)
{
    forget_metrics(at, BEST_PREFIX);
    at->best_score = NAN;
    at->evaluated_step = at->since_best = 0;
    message_warning(
        "accept_repairs: [eval] now has other samples, so its best scores start afresh");
}
