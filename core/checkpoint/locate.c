#include "checkpoint/locate.h"

#include "base/message.h"
#include "config/url.h"

/* An older start that is still alive may prune what we are reading, once: then we look again. */
#define LOOKS 2

static bool is_lost(th_status status)
{
    return status == TH_DAMAGED || status == TH_NOT_FOUND;
}

/* The checkpoint that latest.json has under `key`; zeroed where it has none. */
static th_status read_pointer(storage *stores, const char *folder, const char *key,
                              checkpoint_name *name, th_error *error)
{
    json_t *pointers;
    th_status status = layout_read_json(stores, folder, LATEST_FILE, &pointers, error);
    checkpoint_name_parse(json_member_text(pointers, key), name);
    json_decref(pointers);
    return status;
}

static th_status read_named(checkpoint *saved, storage *stores, const char *folder,
                            checkpoint_name name, reading_depth depth, th_error *error)
{
    char *url = layout_checkpoint_url(folder, name, "");
    checkpoint_close(saved);
    th_status status = checkpoint_read(saved, stores, url, depth, error);
    free(url);
    return status;
}

/* Tries the complete ones but `failed`, the newest first. `*any` is set where there is or was one.
 */
static th_status read_newest(checkpoint *saved, storage *stores, const char *folder,
                             checkpoint_name failed, reading_depth depth, bool *any,
                             th_error *error)
{
    found_checkpoints found = {0};
    th_status status = layout_find_checkpoints(stores, folder, &found, error);
    if (status == TH_OK || status == TH_UNSUPPORTED)
        status = TH_NOT_FOUND;
    for (size_t i = 0; i < found.count && is_lost(status); i++) {
        /* A start begins its second only once its first is complete. */
        *any |= i > 0 && found.items[i].name.attempt == found.items[i - 1].name.attempt;
        if (!found.items[i].complete || checkpoint_name_equal(found.items[i].name, failed))
            continue;
        *any = true;
        status = read_named(saved, stores, folder, found.items[i].name, depth, error);
        if (is_lost(status))
            message_warning("%s", error->message);
    }
    free(found.items);
    return status;
}

th_status locate_latest(checkpoint *saved, storage *stores, const char *folder, reading_depth depth,
                        th_error *error)
{
    *saved = (checkpoint){0};
    checkpoint_name latest;
    th_status status = read_pointer(stores, folder, "checkpoint", &latest, error);
    bool published = status != TH_NOT_FOUND;
    if (status == TH_OK && !latest.attempt)
        status = th_fail(error, TH_DAMAGED, "%s: its " LATEST_FILE " names no checkpoint", folder);
    if (status == TH_OK)
        status = read_named(saved, stores, folder, latest, depth, error);
    saved->is_pointed_to = status == TH_OK;
    if (!is_lost(status))
        return status;
    if (published)
        message_warning("%s", error->message);

    bool any = published;
    for (int look = 0; look < LOOKS && (look == 0 || (any && status == TH_NOT_FOUND)); look++)
        status = read_newest(saved, stores, folder, latest, depth, &any, error);
    if (status == TH_OK && published)
        message_warning("falling back to the checkpoint %s",
                        checkpoint_name_text(saved->name).text);
    if (!is_lost(status))
        return status;
    if (!any)
        return th_fail(error, TH_NOT_FOUND, "%s: holds no checkpoint", folder);
    return th_fail(error, TH_DAMAGED,
                   "%s: every checkpoint is damaged or missing; restore one, or start afresh under "
                   "another [run] name",
                   folder);
}

th_status locate_best(checkpoint *saved, storage *stores, const char *folder, th_error *error)
{
    *saved = (checkpoint){0};
    checkpoint_name best;
    TH_TRY(read_pointer(stores, folder, "best", &best, error));
    if (!best.attempt)
        return th_fail(error, TH_INVALID,
                       "%s: has no best checkpoint; a run keeps one where [checkpoint] best is set",
                       folder);
    return read_named(saved, stores, folder, best, READ_MODEL, error);
}

th_status locate_result(checkpoint *saved, storage *stores, const char *folder, th_error *error)
{
    *saved = (checkpoint){0};
    json_t *content;
    checkpoint_name best;
    th_status status = layout_read_json(stores, folder, LATEST_FILE, &content, error);
    bool is_best = checkpoint_name_parse(json_member_text(content, "best"), &best) &&
                   !json_is_true(json_object_get(content, STALE_KEY));
    json_decref(content);
    if (status != TH_OK && !is_lost(status))
        return status;
    if (!is_best)
        return locate_latest(saved, stores, folder, READ_MODEL, error);
    status = read_named(saved, stores, folder, best, READ_MODEL, error);
    return is_lost(status) ? th_fail(error, TH_DAMAGED,
                                     "%s\nthat is the run's best checkpoint; --checkpoint latest "
                                     "takes its last one",
                                     error->message)
                           : status;
}

th_status locate_url(checkpoint *saved, storage *stores, const char *url, reading_depth depth,
                     th_error *error)
{
    *saved = (checkpoint){0};
    char *name = url_name(url);
    bool names_file = text_equal(name, LATEST_FILE) || text_equal(name, STATE_FILE);
    char *folder = names_file ? url_parent(url) : text_copy(url);
    char *inner = url_join(folder, CHECKPOINTS_FOLDER);
    th_object object;
    th_status status = text_equal(name, LATEST_FILE)
                           ? TH_NOT_FOUND
                           : layout_stat(stores, folder, STATE_FILE, &object, error);
    if (status == TH_OK) {
        status = checkpoint_read(saved, stores, folder, depth, error);
    } else if (status == TH_NOT_FOUND) {
        status = locate_latest(saved, stores, folder, depth, error);
        if (status == TH_NOT_FOUND && !names_file)
            status = depth.has_model && !depth.resumed
                         ? locate_result(saved, stores, inner, error)
                         : locate_latest(saved, stores, inner, depth, error);
        if (status == TH_NOT_FOUND)
            th_error_set(error, "%s: there is no checkpoint there", url);
    }
    free(inner);
    free(folder);
    free(name);
    return status;
}
