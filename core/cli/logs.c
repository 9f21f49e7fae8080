/* trainhost logs: the pieces of a run's log, in order. A piece only ever grows, whether its store
 * appends or writes it anew, so what is new is a range of it. */
#include "base/message.h"
#include "base/thread.h"
#include "commands.h"
#include "config/url.h"
#include "named_run.h"

#include <internal/clock.h>

#define FOLLOW_SECONDS 1.0
#define RANGE_BYTES MIB
#define RANGES_AT_ONCE 64

typedef struct range {
    const char *name;
    uint64_t offset;
    uint64_t bytes;
    char *text;
} range;

typedef struct reader {
    storage *stores;
    char *folder; /* logs/ */
    json_t *read; /* the bytes of each piece so far */
    buffer line;  /* whose end has not come yet */
    range ranges[RANGES_AT_ONCE];
    int count;
} reader;

static void print_line(reader *log)
{
    char *line = buffer_take(&log->line);
    message_result("%s", line);
    free(line);
}

static void print_range(reader *log, const range *part)
{
    if (part->offset == 0 && log->line.bytes) /* the earlier piece was cut short */
        print_line(log);
    for (const char *at = part->text; at < part->text + part->bytes; at++)
        if (*at == '\n')
            print_line(log);
        else if (*at)
            buffer_add(&log->line, at, 1);
        else
            buffer_print(&log->line, "\\x00");
}

static th_status fetch_range(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    reader *log = user;
    range *part = &log->ranges[index];
    char *url = url_join(log->folder, part->name);
    const th_object any_version = {.size = sizeof any_version};
    part->text = memory_new(part->bytes);
    th_status status =
        storage_read(log->stores, url, &any_version, part->offset, part->bytes, part->text, error);
    free(url);
    return status;
}

static th_status print_ranges(reader *log, th_error *error)
{
    th_status status = thread_run_tasks(storage_parallel_objects(log->stores, log->folder),
                                        log->count, fetch_range, log, error);
    for (int i = 0; i < log->count; i++) {
        if (status == TH_OK)
            print_range(log, &log->ranges[i]);
        free(log->ranges[i].text);
    }
    log->count = 0;
    fflush(stdout);
    return status;
}

static th_status print_pieces(reader *log, const listing *pieces, th_error *error)
{
    for (const listed *one = pieces->items; one < pieces->items + pieces->count; one++) {
        if (!layout_log_attempt(one->name) || !text_ends_with(one->name, ".log") ||
            !url_name_is_safe(one->name))
            continue;
        uint64_t done = (uint64_t)json_integer_value(json_object_get(log->read, one->name));
        while (done < one->object.bytes && !ferror(stdout)) {
            const uint64_t bytes = MIN(one->object.bytes - done, RANGE_BYTES);
            log->ranges[log->count++] = (range){one->name, done, bytes, NULL};
            done += bytes;
            if (log->count == RANGES_AT_ONCE)
                TH_TRY(print_ranges(log, error));
        }
        json_object_set_new_nocheck(log->read, one->name, json_integer((json_int_t)done));
    }
    return print_ranges(log, error);
}

static th_status print_news(reader *log, th_error *error)
{
    listing pieces = {0};
    th_status status = storage_list(log->stores, log->folder, false, &pieces, error);
    if (status == TH_OK)
        status = print_pieces(log, &pieces, error);
    listing_free(&pieces);
    return status;
}

/* The heartbeat first: a start stores its last lines before its last beat. */
static th_status follow(reader *log, run_watch *watch, th_error *error)
{
    for (;; clock_sleep(FOLLOW_SECONDS)) {
        TH_TRY(watch_look(watch, error));
        const bool goes_on = watch_may_live(watch);
        TH_TRY(print_news(log, error));
        if (!goes_on || ferror(stdout))
            return TH_OK;
    }
}

static th_status print_log(run_record *run, bool follows, th_error *error)
{
    reader log = {.stores = run->watch.stores,
                  .folder = url_join(run->folder, LOGS_FOLDER),
                  .read = json_object()};
    th_status status = follows ? follow(&log, &run->watch, error) : print_news(&log, error);
    if (log.line.bytes)
        print_line(&log);
    if (status == TH_OK && !json_object_size(log.read))
        message_warning("%s: has stored no log: it has only just begun, or its [run] loggers "
                        "lack `file`",
                        run->folder);
    else if (status == TH_OK && !ferror(stdout) && beat_has_state(run->watch.beat, RUNNING))
        message_warning("%s: gives no sign of life, so the log ends here", run->folder);
    json_decref(log.read);
    free(log.folder);
    return status;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    run_records one = {0};
    th_status status = named_run_find(space, given, &one, error);
    if (status == TH_OK)
        status = print_log(one.items, given->flags[FLAG_FOLLOW], error);
    records_free(&one);
    return status;
}

const command logs_command = {
    .name = "logs",
    .usage = "logs RUN",
    .summary = "print a run's log, over all its starts",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_FOLLOW),
    .most_words = 1,
    .run = run,
};
