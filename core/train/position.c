#include "train/position.h"

#include "base/message.h"
#include "data/order.h"

position position_new(void)
{
    return (position){.metrics = json_object(), .best_score = NAN, .best_accuracy = NAN};
}

void position_free(position *at)
{
    json_decref(at->metrics);
    at->metrics = NULL;
}

void position_forget_best(position *at)
{
    at->best = (checkpoint_name){0};
    at->best_score = at->best_accuracy = NAN;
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
    return json_pack("{ss ss so ss si si sI}", "version", TRAINHOST_VERSION, "backend",
                     work->config.backend.plugin->name, "variant",
                     json_printable(model->table->variant(model->backend)), "precision",
                     precision_in_use(model), "threads", work->config.threads, "ranks",
                     team_expected(), "microbatch", (json_int_t)microbatch);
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
                                  "metric",
                                  at->best.attempt ? eval_metric_names[at->best_metric] : NULL,
                                  "score", json_number_or_null(at->best_score), "accuracy",
                                  json_number_or_null(at->best_accuracy)));
    json_object_set_new(state, "epoch_sums",
                        json_pack("{so so so}", "loss", json_number_or_null(at->epoch.loss),
                                  "correct", json_number_or_null(at->epoch.correct), "rows",
                                  json_number_or_null(at->epoch.rows)));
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
    at->best_metric = evaluate_find_metric(json_member_text(best, "metric"));
    if (at->best_metric == EVAL_METRICS ||
        !checkpoint_name_parse(json_member_text(best, "checkpoint"), &at->best))
        return;
    at->best_score = json_member_number(best, "score");
    at->best_accuracy =
        at->best_metric == EVAL_ACCURACY ? at->best_score : json_member_number(best, "accuracy");
}

/* They are of the epoch of the last step. */
static epoch_sums read_epoch_sums(const json_t *stored, int64_t step, const pace *run)
{
    return (epoch_sums){(step - 1) / run->epoch_batches, json_member_number(stored, "loss"),
                        json_member_number(stored, "correct"), json_member_number(stored, "rows")};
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
    for (size_t i = 0; i < TH_SCHEDULE_STATE; i++)
        at->schedule[i] = json_number_value(json_array_get(schedule, i));
    json_object_update(at->metrics, metrics);
    for (size_t i = 0; i < EVAL_METRICS && !job_split(&work->eval); i++) /* they would go stale */
        json_object_del(at->metrics, eval_metric_names[i]);
    at->epoch =
        read_epoch_sums(json_object_get(saved->state, "epoch_sums"), step, &work->train.pace);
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
    for (size_t i = 0; i < EVAL_METRICS; i++) {
        char *key = text_format(BEST_PREFIX "%s", eval_metric_names[i]);
        json_object_del(at->metrics, key);
        free(key);
    }
    at->best_score = NAN;
    at->evaluated_step = 0;
    message_warning(
        "accept_repairs: [eval] now has other samples, so its best scores start afresh");
}
