#include "train/resume_notices.h"

#include "base/message.h"
#include "checkpoint/attempt.h"

#include <inttypes.h>
#include <strings.h>

static phrase keep_text(int64_t keep)
{
    phrase said = {"all"};
    if (keep != KEEP_ALL)
        snprintf(said.text, sizeof said.text, "%" PRId64, keep);
    return said;
}

/* A `keep` that was given once with --set is easily forgotten. */
static void compare_keep(run_config *config, const checkpoint *saved)
{
    const json_t *stored = json_object_get(saved->state, "keep");
    int64_t was = json_integer_value(stored);
    if (!json_is_integer(stored) || config->keep == KEEP_ALL ||
        (was != KEEP_ALL && was <= config->keep))
        return;
    const option *keep = options_find(config->checkpoint, "keep");
    if (keep->given) {
        message_warning(
            "[checkpoint] keep was %s and is %s: the next checkpoint prunes those beyond that",
            keep_text(was).text, keep_text(config->keep).text);
        return;
    }
    message_info("[checkpoint] keep stays %s, as the run had it", keep_text(was).text);
    config->keep = was;
    char *text = pool_keep(&config->checkpoint->owner->memory, text_copy(keep_text(was).text));
    options_give(config->checkpoint, "keep", text, keep->origin);
}

static void compare_best(run_config *config, position *at)
{
    if (!at->best.attempt)
        return;
    const char *was = at->best_metric;
    const option *key = options_find(config->checkpoint, "best");
    if (!key->given && config->eval.section && !text_equal(key->text ? key->text : "", was)) {
        message_info("[checkpoint] best stays %s, as the run had it", was);
        options_give(config->checkpoint, "best", was, key->origin);
    }
    const char *chosen = options_text(config->checkpoint, "best");
    at->best_is_stale = !chosen || strcasecmp(chosen, was) != 0;
    if (at->best_is_stale && chosen)
        message_warning(
            "[checkpoint] best is now %s, so %s, the best by %s, will be pruned like any other",
            chosen, checkpoint_name_text(at->best).text, was);
}

/* A kill leaves one, and so does a tool that copies folders but passes over latest.json, whose size
 * seldom changes. */
static void look_for_later(const job *work, checkpoint_name latest)
{
    found_checkpoints found = {0};
    th_error ignored; /* pruning spares them all the same */
    layout_find_checkpoints(work->stores, work->checkpoints, &found, &ignored);
    for (size_t i = 0; i < found.count && found.items[i].name.step > latest.step; i++)
        if (found.items[i].complete && found.items[i].name.attempt >= latest.attempt) {
            message_info("%s: " LATEST_FILE " names %s, but the later %s is there too; to go on "
                         "from that one, stop and remove " LATEST_FILE,
                         work->checkpoints, checkpoint_name_text(latest).text,
                         checkpoint_name_text(found.items[i].name).text);
            break;
        }
    free(found.items);
}

void resume_notices_give(job *work, const checkpoint *saved, position *at)
{
    compare_keep(&work->config, saved);
    compare_best(&work->config, at);
    if (saved->is_pointed_to)
        look_for_later(work, saved->name);
    if (work->config.resume_url)
        message_info("[checkpoint] resume is passed over, since this run has a checkpoint of its "
                     "own; under another [run] name it counts");
}

checkpoint_name resume_checkpoint_name(const job *work)
{
    checkpoint_name name = {0};
    for (const char *at = work->config.resume_url; at; at = strchr(at, '/')) {
        checkpoint_name segment;
        at += *at == '/';
        if (checkpoint_name_parse(at, &segment))
            name = segment;
    }
    return name;
}
