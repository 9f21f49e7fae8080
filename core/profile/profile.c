#include "profile/profile.h"

#include "base/message.h"
#include "config/url.h"
#include "ir/table.h"
#include "profile/record.h"
#include "profile/work.h"

#include <internal/clock.h>

#define WARM_UP_STEPS 3
#define TRACED_STEPS 10
#define MOST_EVENTS 100000
#define PRINTED_LAYERS 20
#define TABLE_FILE "profile.txt"
#define TRACE_FILE "trace.json"

/* The activities that follow those of the nodes, counted from the end. */
enum {
    OPTIMIZER = 1,
    BETWEEN_NODES = 2
};

struct profiler {
    profile_record record;
    pool texts;
    /* The run under way. */
    const th_program *program;
    const th_run *run;
    double called;
};

profiler *profiler_new(void)
{
    return memory_new(sizeof(profiler));
}

void profiler_free(profiler *timer)
{
    if (!timer)
        return;
    for (size_t i = 0; i < timer->record.activity_count; i++)
        free(timer->record.activities[i].methods.items);
    free(timer->record.activities);
    free(timer->record.events.items);
    pool_free(&timer->texts);
    free(timer);
}

static const char *keep(profiler *timer, const char *text)
{
    return pool_keep(&timer->texts, text_copy(text));
}

static void describe_activities(profiler *timer, const th_program *training)
{
    size_t count = (size_t)training->node_count + BETWEEN_NODES;
    activity *all = memory_new(count * sizeof *all);
    for (int32_t i = 0; i < training->node_count; i++) {
        const th_node *node = &training->nodes[i];
        all[i] = (activity){.operation = operation_find(node->operation)->name,
                            .layer = keep(timer, node->name ? node->name : ""),
                            .shapes = keep(timer, work_shapes(training, node).text)};
    }
    all[count - OPTIMIZER] = (activity){.operation = "optimizer", .layer = "", .shapes = ""};
    all[count - BETWEEN_NODES] = (activity){.operation = "other", .layer = "", .shapes = ""};
    timer->record.activities = all;
    timer->record.activity_count = count;
}

/* A model may add other nodes at another batch size; those beyond the first program's are "other".
 */
static activity *activity_of(const profiler *timer, const th_node *node)
{
    activity *end = timer->record.activities + timer->record.activity_count;
    if (timer->program->kind == TH_PROGRAM_UPDATE)
        return end - OPTIMIZER;
    size_t known = timer->record.activity_count - BETWEEN_NODES;
    return timer->record.activities +
           (node ? MIN((size_t)(node - timer->program->nodes), known) : known);
}

/* The warm-up is dropped only once a later step begins, so the shortest run has a profile too. */
static void drop_warm_up(profile_record *record)
{
    if (record->warm || record->steps < WARM_UP_STEPS)
        return;
    for (size_t i = 0; i < record->activity_count; i++) {
        activity *each = &record->activities[i];
        each->flops = each->seconds = 0;
        each->methods.count = 0;
    }
    record->warm = true;
    record->steps = 0;
    record->seconds = record->waiting = record->in_backend = 0;
    record->events.count = 0;
}

static void trace(profile_record *record, trace_event event)
{
    if (record->steps < TRACED_STEPS && record->events.count < MOST_EVENTS)
        *list_add(&record->events) = event;
}

static method_time *find_method(profiler *timer, activity *of, const char *method)
{
    for (size_t i = 0; i < of->methods.count; i++)
        if (text_equal(of->methods.items[i].method, method))
            return &of->methods.items[i];
    method_time *added = list_add(&of->methods);
    *added = (method_time){keep(timer, method), 0};
    return added;
}

static void hear_interval(void *listener, const th_interval *spent)
{
    profiler *timer = listener;
    activity *of = activity_of(timer, spent->node);
    method_time *by = find_method(timer, of, spent->method ? spent->method : "");
    of->seconds += spent->seconds;
    by->seconds += spent->seconds;
    timer->record.threads = MAX(timer->record.threads, spent->thread + 1);
    trace(&timer->record, (trace_event){of, by->method, spent->thread, timer->called + spent->start,
                                        spent->seconds});
}

static void pass_gradients_on(void *listener, int64_t from)
{
    const th_run *run = ((profiler *)listener)->run;
    run->gradients_ready(run->listener, from);
}

th_status profiler_run(profiler *timer, const th_backend *table, void *backend, void *plan,
                       const th_program *compiled, const th_run *run, th_error *error)
{
    bool training = compiled->kind == TH_PROGRAM_TRAIN;
    if (timer && training && !timer->record.activities)
        describe_activities(timer, compiled);
    if (!timer || !timer->record.activities || compiled->kind == TH_PROGRAM_EVALUATE)
        return table->run(backend, plan, run, error);

    drop_warm_up(&timer->record);
    timer->program = compiled;
    timer->run = run;
    for (int32_t i = 0; training && i < compiled->node_count; i++)
        activity_of(timer, &compiled->nodes[i])->flops += work_flops(compiled, &compiled->nodes[i]);
    th_run timed = *run;
    timed.listener = timer;
    timed.interval = hear_interval;
    timed.gradients_ready = run->gradients_ready ? pass_gradients_on : NULL;
    timer->called = clock_now();
    th_status status = table->run(backend, plan, &timed, error);
    double seconds = clock_now() - timer->called;
    timer->record.in_backend += seconds;
    trace(&timer->record, (trace_event){NULL, training ? "forward and backward" : "update",
                                        HOST_TRACK, timer->called, seconds});
    return status;
}

void profiler_end_step(profiler *timer, double start, double waiting)
{
    if (!timer)
        return;
    profile_record *record = &timer->record;
    double seconds = clock_now() - start;
    drop_warm_up(record);
    trace(record, (trace_event){NULL, "step", HOST_TRACK, start, seconds});
    trace(record, (trace_event){NULL, "waiting for data", HOST_TRACK, start, waiting});
    record->steps++;
    record->seconds += seconds;
    record->waiting += waiting;
}

/* Frees the text. */
static th_status store_text(storage *stores, const char *folder, const char *name, char *text,
                            th_error *error)
{
    char *url = url_join(folder, name);
    th_status status = storage_put(stores, url, text, strlen(text), TH_WRITE_ALWAYS, NULL, error);
    free(url);
    free(text);
    return status;
}

void profiler_report(const profiler *timer, storage *stores, const char *folder)
{
    if (!timer || !timer->record.steps)
        return;
    char *brief = profile_table(&timer->record, PRINTED_LAYERS);
    char *lines = printable_mark_breaks(brief);
    message_info("%s", lines);
    free(lines);
    free(brief);
    th_error error;
    th_status status =
        store_text(stores, folder, TABLE_FILE, profile_table(&timer->record, 0), &error);
    if (status == TH_OK)
        status = store_text(stores, folder, TRACE_FILE, profile_trace(&timer->record), &error);
    if (status == TH_OK)
        message_info("every layer is in " TABLE_FILE ", and a trace in " TRACE_FILE ", in %s",
                     folder);
    else
        message_warning("the profile could not be stored: %s", error.message);
}
