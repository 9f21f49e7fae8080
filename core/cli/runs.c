/* trainhost runs: a row for each run below a folder. */
#include "base/message.h"
#include "commands.h"
#include "named_run.h"
#include "runs/comparison.h"
#include "runs/search.h"

static th_status choose_folder(workspace *space, const arguments *given, const char **url,
                               th_error *error)
{
    if (given->words.count) {
        *url = given->words.items[0];
        return settings_report(&space->settings, error);
    }
    if (!given->flags[FLAG_CONFIG])
        return th_fail(error, TH_INVALID,
                       "name the folder that holds the runs, such as ./runs, or -c run.ini");
    run_config place;
    TH_TRY(named_run_place(space, &place, error));
    *url = options_text(place.run, "output");
    return TH_OK;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    const char *url = NULL;
    TH_TRY(choose_folder(space, given, &url, error));
    run_records found = {0};
    progress_note wait = {0};
    progress_begin(&wait, "looking at the runs in %s", url);
    th_status status = search_runs(space->stores, url, &found, error);
    if (status == TH_OK)
        status = records_read(&found, error);
    progress_end(&wait);
    if (status == TH_OK && !found.count)
        message_info("%s: holds no run", url);
    if (status == TH_OK)
        comparison_print(&found, given->flags[FLAG_JSON]);
    records_free(&found);
    return status;
}

const command runs_command = {
    .name = "runs",
    .usage = "runs URL",
    .summary = "list the runs below a folder, with the settings that differ",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_JSON),
    .most_words = 1,
    .run = run,
};
