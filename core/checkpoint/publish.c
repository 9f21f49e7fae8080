/* Two starts may be alive at once. The newer claims its attempt and then reads latest.json; the
 * older writes latest.json and then looks for a claim, before it prunes. So either the older sees
 * the claim and prunes nothing, or the newer sees what the older keeps. */
#include "checkpoint/publish.h"

#include "base/message.h"
#include "checkpoint/checkpoint.h"

#define POINTER_TRIES 5

static th_status try_pointer(const publisher *run, pointers next, bool *raced, th_error *error)
{
    storage *stores = run->start.stores;
    th_object old;
    th_status found = layout_stat(stores, run->folder, LATEST_FILE, &old, error);
    if (found != TH_NOT_FOUND)
        TH_TRY(found);
    TH_TRY(attempt_check(&run->start, error));
    uint32_t condition = found == TH_NOT_FOUND ? TH_WRITE_IF_ABSENT
                         : *old.version        ? TH_WRITE_IF_VERSION
                                               : TH_WRITE_ALWAYS;
    json_t *content =
        json_pack("{si so so}", "format", FORMAT_VERSION, "checkpoint",
                  checkpoint_name_json(next.latest), "best", checkpoint_name_json(next.best));
    if (next.best_is_stale)
        json_object_set_new(content, STALE_KEY, json_true());
    th_status status = layout_write_text(stores, run->folder, LATEST_FILE,
                                         json_take_text(content, 0), condition, old.version, error);
    *raced = status == TH_CONFLICT;
    return status;
}

/* Whether an unfinished write or an empty folder of this name is a leftover. */
static int32_t is_leftover(void *user, const char *name)
{
    const publisher *run = user;
    const char *inside = text_after(name, CHECKPOINTS_FOLDER "/");
    checkpoint_name owner;
    if (inside)
        return checkpoint_name_parse(inside, &owner)
                   ? owner.attempt <= run->start.number
                   : text_equal(inside, LATEST_FILE) || text_after(inside, FROZEN_PREFIX);
    const char *claim = text_after(name, ATTEMPTS_FOLDER "/");
    int64_t writer = claim ? strtoll(claim, NULL, 10) : layout_log_attempt(name);
    return (writer > 0 && writer < run->start.number) || text_equal(name, CONFIG_FILE) ||
           text_equal(name, MODEL_FILE) || text_equal(name, SUMMARY_FILE) ||
           text_equal(name, HEARTBEAT_FILE) || text_after(name, ADAPTER_FOLDER "/adapter_");
}

/* `*kept` counts the newer ones that stay; `*last_step` is the step of the last of them. */
static bool is_wanted(const publisher *run, const found_checkpoint *one, int64_t *kept,
                      int64_t *last_step)
{
    /* Past the step that this start resumed from, an earlier one's are damaged or unpublished. */
    bool abandoned = one->name.attempt < run->start.number && one->name.step > run->first_step;
    bool within_count = run->keep == KEEP_ALL || (!abandoned && *kept < run->keep);
    if (!one->complete || one->name.step == *last_step || !within_count)
        return false;
    ++*kept;
    *last_step = one->name.step;
    return true;
}

static th_status prune(publisher *run, checkpoint_name latest, checkpoint_name best,
                       th_error *error)
{
    storage *stores = run->start.stores;
    found_checkpoints found = {0};
    th_status status = layout_find_checkpoints(stores, run->folder, &found, error);
    int64_t kept = 0;
    int64_t last_step = -1;
    bool removed = false;
    for (size_t i = 0; i < found.count && status == TH_OK; i++) {
        checkpoint_name name = found.items[i].name;
        bool is_ahead = found.items[i].complete && name.step > latest.step;
        if (name.attempt > run->start.number ||
            is_wanted(run, &found.items[i], &kept, &last_step) ||
            checkpoint_name_equal(name, latest) || checkpoint_name_equal(name, best) ||
            checkpoint_name_equal(name, run->spared) || is_ahead)
            continue;
        char *url = layout_checkpoint_url(run->folder, name, "");
        status = checkpoint_remove(stores, url, error);
        removed = true;
        free(url);
    }
    free(found.items);
    th_error ignored; /* many buckets' policies do not allow listing unfinished uploads */
    if (status == TH_OK && (removed || !run->has_pruned))
        storage_sweep(stores, run->start.folder, is_leftover, run, &ignored);
    return status;
}

th_status publish_checkpoint(publisher *run, pointers next, th_error *error)
{
    th_status status = TH_OK;
    bool raced = true;
    for (int i = 0; i < POINTER_TRIES && raced; i++) {
        raced = false;
        status = try_pointer(run, next, &raced, error);
    }
    TH_TRY(status);
    if (run->keep == KEEP_ALL && run->has_pruned)
        return TH_OK;
    TH_TRY(attempt_check(&run->start, error));
    if (prune(run, next.latest, next.best, error) != TH_OK)
        message_warning("old checkpoints stay for now: %s", error->message);
    run->has_pruned = true;
    return TH_OK;
}
