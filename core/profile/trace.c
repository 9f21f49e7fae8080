/* A profile's events as a Chrome trace: a track for the host, and one for each thread. */
#include "base/json.h"
#include "profile/record.h"

/* Releases the event. */
static void add_event(buffer *text, const char *separator, json_t *event)
{
    char *line = json_take_text(event, JSON_COMPACT | JSON_REAL_PRECISION(15));
    buffer_print(text, "%s%s", separator, line);
    free(line);
}

static int track_id(uint32_t track)
{
    return track == HOST_TRACK ? 1 : (int)track + 2;
}

static json_t *name_track(uint32_t track)
{
    return json_pack("{ss ss si si s{so}}", "name", "thread_name", "ph", "M", "pid", 1, "tid",
                     track_id(track), "args", "name",
                     track == HOST_TRACK ? json_string("host") : json_sprintf("thread %u", track));
}

/* Both ends are rounded, to an eighth of a microsecond, which a viewer reads exactly as
 * nanoseconds: neighbours that meet must not come to overlap. */
static double microseconds(double seconds)
{
    return round(seconds * 8e6) / 8;
}

static json_t *describe_event(const trace_event *event, double zero)
{
    const activity *of = event->of;
    double start = microseconds(event->start - zero);
    double end = microseconds(event->start + event->seconds - zero);
    json_t *described =
        json_pack("{ss ss si si sf sf}", "name", of ? of->operation : event->label, "ph", "X",
                  "pid", 1, "tid", track_id(event->track), "ts", start, "dur", end - start);
    if (of)
        json_object_set_new(described, "args",
                            json_pack("{ss ss so}", "layer", of->layer, "shapes", of->shapes,
                                      "method", json_printable(event->label)));
    return described;
}

char *profile_trace(const profile_record *measured)
{
    double zero = INFINITY;
    for (size_t i = 0; i < measured->events.count; i++)
        zero = fmin(zero, measured->events.items[i].start);
    buffer text = {0};
    add_event(&text, "{\"traceEvents\":[\n",
              json_pack("{ss ss si s{ss}}", "name", "process_name", "ph", "M", "pid", 1, "args",
                        "name", "trainhost"));
    add_event(&text, ",", name_track(HOST_TRACK));
    for (uint32_t thread = 0; thread < measured->threads; thread++)
        add_event(&text, ",", name_track(thread));
    for (size_t i = 0; i < measured->events.count; i++)
        add_event(&text, ",", describe_event(&measured->events.items[i], zero));
    buffer_print(&text, "]}\n");
    return buffer_take(&text);
}
