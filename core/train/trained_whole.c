#include "train/trained_whole.h"

#include "checkpoint/identity.h"
#include "train/task.h"

static th_status find_fresh(const job *work, const variables *all, weights *first, bool *fresh,
                            th_error *error)
{
    const options *keys = work->config.model.options;
    const char *url = options_text(keys, "weights");
    if (url) {
        TH_TRY(weights_fetch(first, work->stores, url, NULL, error));
        return weights_find_fresh(first, all, options_texts(keys, "skip_weights"), fresh, error);
    }
    for (size_t i = 0; i < all->list.count; i++) {
        const variable *each = &all->list.items[i];
        fresh[i] = each->in_head && !each->is_shared && !each->first_values;
    }
    return TH_OK;
}

static bool are_of_one_layer(const char *a, const char *b)
{
    const char *dot = strrchr(a, '.');
    const size_t bytes = dot ? (size_t)(dot + 1 - a) : 0;
    return dot ? strncmp(a, b, bytes) == 0 && !strchr(b + bytes, '.') : text_equal(a, b);
}

/* PEFT saves whole layers. */
static json_t *list_layers(const variables *all, const bool *fresh)
{
    json_t *names = json_array();
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        bool is_whole = false;
        for (size_t i = 0; i < all->list.count; i++)
            is_whole |= fresh[i] && are_of_one_layer(all->list.items[i].name, each->name);
        if (is_whole)
            json_array_append_new(names, json_string(each->name));
    }
    return names;
}

static th_status decide(job *work, weights *first, json_t **names, th_error *error)
{
    TH_TRY(task_bind(work, error));
    const model_recipe recipe = engine_recipe(&work->config, &work->task, &work->train);
    variables all = {0};
    model_program made;
    th_status status = model_program_build(&recipe, TH_PROGRAM_TRAIN,
                                           split_most_samples(&work->train), &all, &made, error);
    if (status != TH_OK)
        status = engine_blame_model(&work->config, &work->train, status, error);
    bool *fresh = memory_new(all.list.count * sizeof *fresh);
    if (status == TH_OK)
        status = find_fresh(work, &all, first, fresh, error);
    *names = list_layers(&all, fresh);
    free(fresh);
    model_program_free(&made);
    variables_free(&all);
    return status;
}

th_status trained_whole_find(job *work, const json_t *stored, weights *first, th_error *error)
{
    if (!engine_lora(&work->config).layers.count)
        return TH_OK;
    json_t *names = team_is_leader() ? json_incref(identity_trained_whole(stored)) : NULL;
    th_status status = team_is_leader() && !names ? decide(work, first, &names, error) : TH_OK;
    status = team_share_json(status, &names, error);
    char *text = names ? json_take_text(names, 0) : text_copy("[]");
    work->config.trained_whole = json_parse_texts(text, &work->names);
    free(text);
    return status;
}
