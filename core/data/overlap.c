#include "data/overlap.h"

#include "base/json.h"
#include "config/url.h"
#include "plugin/defaults.h"

/* One spelling, which ends in '/'. */
static char *canonical_folder(const char *url)
{
    char *store = url_store(url), *path = url_path(url);
    char *real = text_equal(store, LOCAL_STORE) ? realpath(path, NULL) : NULL;
    const char *chosen = real ? real : path;
    char *folder = text_format("%s:%s%s", store, chosen, text_ends_with(chosen, "/") ? "" : "/");
    free(real);
    free(path);
    free(store);
    return folder;
}

/* An object that has each shard's index under its place and its fingerprint: one file may hold
 * several splits. */
static json_t *shards_by_place(const source *data)
{
    json_t *all = json_object();
    char *parent = NULL, *folder = NULL;
    for (int64_t i = 0; i < data->info.shard_count; i++) {
        const shard *one = &data->shards[i];
        char *own = url_parent(one->url), *name = url_name(one->url);
        if (!parent || !text_equal(own, parent)) {
            free(folder);
            folder = canonical_folder(own);
        }
        free(parent);
        parent = own;
        char *key = text_format("%s%s %s", folder, name, one->fingerprint);
        json_object_set_new_nocheck(all, key, json_integer(i));
        free(key);
        free(name);
    }
    free(parent);
    free(folder);
    return all;
}

static enum overlap compare_shards(const source *train, const source *eval, const char **shared)
{
    json_t *trained = shards_by_place(train), *scored = shards_by_place(eval);
    const json_t *index;
    const char *key;
    size_t count = 0;
    json_object_foreach (scored, key, index)
        if (json_object_get(trained, key) && count++ == 0)
            *shared = eval->shards[json_integer_value(index)].url;
    bool is_all = count == json_object_size(trained) && count == json_object_size(scored);
    json_decref(trained);
    json_decref(scored);
    return !count ? OVERLAP_NONE : is_all ? OVERLAP_ALL : OVERLAP_SOME;
}

/* The caller frees it. */
static char *place_of(const char *url)
{
    char *parent = url_parent(url), *folder = canonical_folder(parent), *name = url_name(url);
    char *place = text_format("%s%s", folder, name);
    free(name);
    free(folder);
    free(parent);
    return place;
}

/* A format that joins its files has shards that no other choice of files has, so the files that it
 * surveyed are compared. The very same ones may hold two splits. */
static bool share_some_files(const source *train, const source *eval, const char **shared)
{
    json_t *trained = json_object();
    const json_t *ignored;
    const char *url;
    json_object_foreach (train->notes.urls, url, ignored) {
        char *place = place_of(url);
        json_object_set_new_nocheck(trained, place, json_true());
        free(place);
    }
    size_t count = 0;
    json_object_foreach (eval->notes.urls, url, ignored) {
        char *place = place_of(url);
        if (json_object_get(trained, place) && count++ == 0)
            *shared = url;
        free(place);
    }
    bool is_all = count == json_object_size(trained) && count == json_object_size(eval->notes.urls);
    json_decref(trained);
    return count && !is_all;
}

/* A format that reads all the images below a folder deals them into shards of its own making. */
static bool is_tree_of_images(const source *data)
{
    const uint32_t flags = TH_DATASET_ENCODED | TH_DATASET_NAMES_CLASSES;
    return (data->config->dataset.plugin->dataset.flags & flags) == flags &&
           text_equal(data->shards->url, options_text(data->config->dataset.options, "source"));
}

enum overlap overlap_find(const source *train, const source *eval, const char **shared)
{
    if (share_some_files(train, eval, shared))
        return OVERLAP_SOME;
    if (!is_tree_of_images(train) || !is_tree_of_images(eval))
        return compare_shards(train, eval, shared);
    char *trained = canonical_folder(train->shards->url);
    char *scored = canonical_folder(*shared = eval->shards->url);
    const char *below = text_after(scored, trained);
    enum overlap found = !below || *below == '.' ? OVERLAP_NONE
                         : *below                ? OVERLAP_SOME
                                                 : OVERLAP_ALL;
    free(trained);
    free(scored);
    return found;
}
