/* trainhost status: where one run is. */
#include "base/message.h"
#include "commands.h"
#include "named_run.h"
#include "runs/comparison.h"

#include <time.h>

static void copy_member(json_t *into, const json_t *beat, const char *key)
{
    json_t *member = json_object_get(beat, key);
    json_object_set(into, key, member ? member : json_null());
}

static json_t *describe(const run_record *run)
{
    json_t *all = record_describe(run);
    const json_t *beat = run->watch.beat;
    copy_member(all, beat, "attempt");
    copy_member(all, beat, "host");
    copy_member(all, beat, "time");
    copy_member(all, run->is_running ? beat : NULL, "samples_per_second");
    copy_member(all, run->is_running ? beat : NULL, "seconds_left");
    copy_member(all, text_equal(record_status(run), FAILED) ? beat : NULL, "error");
    json_object_set_new(all, "checkpoint", checkpoint_name_json(run->stored));
    json_object_set_new(all, "checkpoint_step",
                        run->stored.attempt ? json_integer(run->stored.step) : json_null());
    return all;
}

static phrase duration_text(double seconds)
{
    phrase text;
    const double minutes = round(seconds / 60);
    if (seconds < 100)
        snprintf(text.text, sizeof text.text, "%.0f s", seconds);
    else if (minutes < 100)
        snprintf(text.text, sizeof text.text, "%.0f min", minutes);
    else
        snprintf(text.text, sizeof text.text, "%.0f h %.0f min", floor(minutes / 60),
                 fmod(minutes, 60));
    return text;
}

static void print_start(const json_t *all)
{
    const double rate = json_member_number(all, "samples_per_second");
    const double left = json_member_number(all, "seconds_left");
    const double age = (double)time(NULL) - json_member_number(all, "time");
    if (!isnan(rate))
        message_result("rate        %.*f samples/s", rate < 100, rate);
    if (!isnan(left))
        message_result("time left   %s", duration_text(left).text);
    if (json_member_text(all, "host"))
        message_result("host        %s (attempt %.0f)", json_member_text(all, "host"),
                       json_member_number(all, "attempt"));
    if (!isnan(age))
        message_result("last heard  %s ago", duration_text(fmax(age, 0)).text);
}

static void print_lines(const run_record *run, const json_t *all)
{
    const bool has_died =
        text_equal(record_status(run), STOPPED) && beat_has_state(run->watch.beat, RUNNING);
    message_result("run         %s", run->folder);
    message_result("status      %s%s", record_status(run),
                   has_died ? " (it was killed, hangs, or has lost the store)" : "");
    const char *failure = json_member_text(all, "error");
    if (failure)
        message_result("error       %.*s", (int)strcspn(failure, "\n"), failure);
    message_result("step        %s", comparison_step(all).text);
    print_start(all);
    if (json_member_text(all, "best_metric"))
        message_result("best        %s %#.4g", json_member_text(all, "best_metric"),
                       json_member_number(all, "best"));
    message_result("checkpoint  %s",
                   run->stored.attempt ? checkpoint_name_text(run->stored).text : "none");
}

static th_status show(run_records *one, bool as_json, th_error *error)
{
    TH_TRY(records_read(one, error));
    if (!one->items->stored.attempt)
        TH_TRY(record_find_checkpoint(one->items, error));
    json_t *all = describe(one->items);
    if (as_json)
        json_print(json_incref(all), JSON_INDENT(2));
    else
        print_lines(one->items, all);
    json_decref(all);
    return TH_OK;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    run_records one = {0};
    th_status status = named_run_find(space, given, &one, error);
    if (status == TH_OK)
        status = show(&one, given->flags[FLAG_JSON], error);
    records_free(&one);
    return status;
}

const command status_command = {
    .name = "status",
    .usage = "status RUN",
    .summary = "show how far a run is; RUN is its folder, or -c run.ini",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_JSON),
    .most_words = 1,
    .run = run,
};
