#include "named_run.h"

#include "config/url.h"

th_status named_run_place(workspace *space, run_config *place, th_error *error)
{
    run_config_read_place(place, &space->settings);
    return settings_report(&space->settings, error);
}

/* It lists nothing, since not every store can. */
static th_status check_folder(storage *stores, const char *folder, th_error *error)
{
    th_object object;
    th_status status = layout_stat(stores, folder, HEARTBEAT_FILE, &object, error);
    if (status == TH_NOT_FOUND)
        status = layout_stat(stores, folder, CONFIG_FILE, &object, error);
    if (status != TH_NOT_FOUND)
        return status;
    return th_fail(error, status, "%s: no run has begun there; %s", folder,
                   text_ends_with(folder, ".ini") ? "for the run of a config file, put -c before it"
                                                  : "`trainhost runs` lists those below a folder");
}

th_status named_run_find(workspace *space, const arguments *given, run_records *one,
                         th_error *error)
{
    run_config place = {.folder = given->words.count ? given->words.items[0] : NULL};
    if (!place.folder && !given->flags[FLAG_CONFIG])
        return th_fail(error, TH_INVALID, "name a run: its folder, or -c run.ini");
    TH_TRY(place.folder ? settings_report(&space->settings, error)
                        : named_run_place(space, &place, error));
    TH_TRY(url_check(place.folder, error));
    records_add(one, space->stores, url_name(place.folder), text_copy(place.folder));
    return check_folder(space->stores, place.folder, error);
}
