#include "train/run_pins.h"

#include "base/message.h"
#include "checkpoint/attempt.h"
#include "config/syntax.h"
#include "ranks/team.h"
#include "train/stored_identity.h"

#define PINS_KEY "pins"

void run_pins_record(storage *stores, json_t *identity)
{
    json_t *pins = storage_pins(stores);
    if (json_object_size(pins))
        json_object_set(identity, PINS_KEY, pins);
    json_decref(pins);
}

void run_pins_restore(storage *stores, const json_t *identity)
{
    storage_add_pins(stores, json_object_get(identity, PINS_KEY));
}

th_status run_pins_check(storage *stores, const json_t *identity, th_error *error)
{
    json_t *own = storage_pins(stores);
    th_status status = TH_OK;
    const char *name;
    const json_t *pinned;
    json_object_foreach (own, name, pinned) {
        const char *stored = json_member_text(json_object_get(identity, PINS_KEY), name);
        if (stored && !text_equal(stored, json_string_value(pinned)))
            status = th_fail(error, TH_RETRY,
                             "%s: is at %s, but another start has just begun the run at %s; the "
                             "same command goes on with that",
                             name, json_string_value(pinned), stored);
    }
    json_decref(own);
    return status;
}

/* The values, and the items of lists, that are URLs of stores that pin. */
static text_list find_urls(workspace *space)
{
    text_list urls = {0};
    for (size_t i = 0; i < space->settings.entries.count; i++) {
        const entry *each = space->settings.entries.items[i];
        const bool names_servers =
            text_after(each->section, "store.") || text_after(each->section, "logger.");
        const char *text = names_servers ? NULL : each->value;
        text_list items = {0};
        th_error ignored;
        if (text && syntax_split(text, &items, &ignored) != TH_OK)
            *list_add(&items) = text_copy(text);
        for (size_t k = 0; k < items.count; k++)
            if (storage_may_pin(space->stores, items.items[k]))
                *list_add(&urls) = text_copy(items.items[k]);
        text_list_free(&items);
    }
    return urls;
}

/* Only an outage is a failure here: whatever else is wrong, who needs the thing meets it later. */
static th_status outage_in(th_status status)
{
    return status == TH_RETRY ? status : TH_OK;
}

static th_status recall(workspace *space, th_error *error)
{
    run_config place;
    run_config_read_place(&place, &space->settings);
    if (!place.folder || place.never_resume)
        return TH_OK;
    int64_t number;
    json_t *stored;
    th_status status = attempt_find_last(space->stores, place.folder, &number, &stored, error);
    if (status == TH_OK && !stored)
        status = stored_identity_of_checkpoint(space->stores, &place, &stored, error);
    run_pins_restore(space->stores, stored);
    const char *name;
    const json_t *pinned;
    json_object_foreach (json_object_get(stored, PINS_KEY), name, pinned)
        if (json_is_string(pinned))
            message_info("%s stays at %s, as when the run began", name, json_string_value(pinned));
    json_decref(stored);
    return outage_in(status);
}

/* A single rank pins a name when it first reads there. */
static th_status choose(workspace *space, th_error *error)
{
    text_list urls = find_urls(space);
    th_status status = urls.count && !space->settings.problems.count ? recall(space, error) : TH_OK;
    th_object ignored;
    for (size_t i = 0; i < urls.count && team_count() > 1; i++)
        if (status == TH_OK && !space->settings.problems.count)
            status = outage_in(storage_stat(space->stores, urls.items[i], &ignored, error));
    text_list_free(&urls);
    return status;
}

th_status run_pins_share(storage *stores, th_status status, th_error *error)
{
    json_t *pins = team_is_leader() ? storage_pins(stores) : NULL;
    status = team_share_json(status, &pins, error);
    storage_add_pins(stores, pins);
    json_decref(pins);
    return status;
}

th_status run_pins_settle(workspace *space, th_error *error)
{
    return run_pins_share(space->stores, team_is_leader() ? choose(space, error) : TH_OK, error);
}
