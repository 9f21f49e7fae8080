/* trainhost stop: asks a run, through its store, to save and exit, and waits for that. */
#include "base/message.h"
#include "commands.h"
#include "named_run.h"

#include <internal/clock.h>

static th_status await_end(run_watch *watch, double number, th_error *error)
{
    progress_note wait = {0};
    progress_begin(&wait, "waiting for it to save");
    th_status status = TH_OK;
    while (watch_may_live(watch) && json_member_number(watch->beat, "attempt") == number) {
        clock_sleep(LOOK_SECONDS);
        status = watch_look(watch, error);
    }
    progress_end(&wait);
    return status;
}

static th_status report(run_record *run, double number, th_error *error)
{
    TH_TRY(record_find_checkpoint(run, error));
    const json_t *beat = run->watch.beat;
    const char *failure = json_member_text(beat, "error");
    phrase stored = {"no checkpoint is stored"};
    if (run->stored.attempt)
        snprintf(stored.text, sizeof stored.text, "the last stored step is %lld",
                 (long long)run->stored.step);
    if (json_member_number(beat, "attempt") > number)
        message_warning("%s: attempt %.0f has ended, but another start has taken the run up (%s)",
                        run->folder, number, beat_describe(beat).text);
    else if (failure)
        return th_fail(error, TH_FAILED, "%s: has failed: %.*s\n%s", run->folder,
                       (int)strcspn(failure, "\n"), failure, stored.text);
    else if (beat_has_state(beat, FINISHED))
        message_info("%s: has finished meanwhile", run->folder);
    else if (beat_has_state(beat, STOPPED))
        message_info("%s: has stopped; %s", run->folder, stored.text);
    else
        message_warning("%s: gives no sign of life, so it was killed, hangs, or has lost the "
                        "store; %s",
                        run->folder, stored.text);
    return TH_OK;
}

static th_status stop(run_record *run, th_error *error)
{
    run_watch *watch = &run->watch;
    TH_TRY(watch_look(watch, error));
    if (!watch_may_live(watch)) {
        message_info("%s: %s", run->folder,
                     watch->beat ? "is not running"
                                 : "has no heartbeat; if trainhost 1.0 runs it, send that SIGTERM");
        return TH_OK;
    }
    const double number = json_member_number(watch->beat, "attempt");
    TH_TRY(heartbeat_ask_to_stop(watch->stores, run->folder, watch->beat, error));
    message_info("%s: asked to stop (%s)", run->folder, beat_describe(watch->beat).text);
    TH_TRY(await_end(watch, number, error));
    return report(run, number, error);
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    run_records one = {0};
    th_status status = named_run_find(space, given, &one, error);
    if (status == TH_OK)
        status = stop(one.items, error);
    records_free(&one);
    return status;
}

const command stop_command = {
    .name = "stop",
    .usage = "stop RUN",
    .summary = "ask a run to save and exit, wherever it runs, and wait for that",
    .flags = FLAGS_OF_SETTINGS,
    .most_words = 1,
    .run = run,
};
