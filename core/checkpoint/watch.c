#include "checkpoint/watch.h"

#include "base/message.h"
#include "base/process.h"
#include "base/status.h"

#include <internal/clock.h>

#define MOST_WAIT_SECONDS 180 /* a start that is being stopped needs less */

th_status watch_look(run_watch *watch, th_error *error)
{
    const double asked_at = clock_now(); /* a slow reply is no silence */
    json_t *next;
    th_status status = layout_read_json(watch->stores, watch->folder, HEARTBEAT_FILE, &next, error);
    if (!watch->looked_at || (next != watch->beat && !json_equal(next, watch->beat)))
        watch->changed_at = clock_now();
    watch->looked_at = asked_at;
    json_decref(watch->beat);
    watch->beat = next;
    return status == TH_NOT_FOUND || status == TH_DAMAGED ? TH_OK : status;
}

void watch_end(run_watch *watch)
{
    json_decref(watch->beat);
    watch->beat = NULL;
}

bool beat_has_state(const json_t *beat, const char *state)
{
    const char *own = json_member_text(beat, "state");
    return own && text_equal(own, state);
}

bool beat_may_live(const json_t *beat)
{
    return beat_has_state(beat, RUNNING) && !process_has_ended(json_member_text(beat, "process"));
}

phrase beat_describe(const json_t *beat)
{
    const char *host = json_member_text(beat, "host");
    phrase text;
    snprintf(text.text, sizeof text.text, "attempt %.0f on %.64s, at step %.0f of %.0f",
             json_member_number(beat, "attempt"), host ? host : "?",
             json_member_number(beat, "step"), json_member_number(beat, "steps"));
    return text;
}

th_status watch_await_end(storage *stores, const char *folder, th_error *error)
{
    const double end = clock_now() + MOST_WAIT_SECONDS;
    run_watch watch = {.stores = stores, .folder = folder};
    th_status status = watch_look(&watch, error);
    if (watch_may_live(&watch))
        message_info("%s: was running (%s); looking for up to %d s whether it still is", folder,
                     beat_describe(watch.beat).text, SILENCE_SECONDS);
    for (const double first = watch.changed_at; watch_may_live(&watch) && watch.changed_at < end;) {
        const bool is_unproven = watch.changed_at == first;
        clock_sleep(LOOK_SECONDS);
        status = watch_look(&watch, error);
        if (is_unproven && watch.changed_at != first && watch_may_live(&watch))
            message_info("it is running; waiting up to %d minutes for it to end",
                         MOST_WAIT_SECONDS / 60);
    }
    if (watch_may_live(&watch))
        status = th_fail(error, STATUS_STOPPED,
                         "%s: is still running (%s), so this start leaves it alone; end that one "
                         "first with `trainhost stop`, or choose another [run] name",
                         folder, beat_describe(watch.beat).text);
    watch_end(&watch);
    /* Whatever else is wrong with the folder, the start will meet it next. */
    return status == TH_RETRY || status == STATUS_STOPPED ? status : TH_OK;
}
