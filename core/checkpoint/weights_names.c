#include "checkpoint/weights_names.h"

#include "base/message.h"

#include <fnmatch.h>

#define MOST_NAMED 6
#define MOST_WRAPPERS 8

/* A vote's key is one of these, and then the prefix to take off. */
#define AS_IT_IS '='
#define BELOW_BASE '+'

void name_sample_add(name_sample *sample, const char *name)
{
    if (sample->count < MOST_NAMED)
        buffer_join(&sample->names, ", ", text_excerpt(name).text);
    if (sample->count++ == MOST_NAMED)
        buffer_print(&sample->names, " ...");
}

typedef struct model_names {
    json_t *all; /* as its keys */
    char *base;  /* such as "bert.", under which lies all but the head; or NULL */
} model_names;

/* With its dot; 0 where there is none. */
static size_t first_word_bytes(const char *name)
{
    return strchr(name, '.') ? strcspn(name, ".") + 1 : 0;
}

static char *find_base(const variables *all)
{
    const char *first = NULL;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        if (each->in_head || each->is_adapter || each->role == ROLE_TIED ||
            variable_is_optimizers(each))
            continue;
        first = first ? first : each->name;
        if (!first_word_bytes(first) || strncmp(each->name, first, first_word_bytes(first)) != 0)
            return NULL;
    }
    return first ? text_slice(first, first_word_bytes(first)) : NULL;
}

/* Frees the name. */
static bool has_name(const model_names *own, char *name)
{
    const bool has = json_object_get(own->all, name);
    free(name);
    return has;
}

/* Of the prefixes that PyTorch's wrappers add: DataParallel, torch.compile and Lightning. */
static size_t wrapper_bytes(const char *name)
{
    static const char *const wrappers[] = {"module.", "_orig_mod.", "model."};
    for (size_t i = 0; i < TH_COUNT(wrappers); i++)
        if (text_after(name, wrappers[i]))
            return strlen(wrappers[i]);
    return 0;
}

static void count_vote(json_t *votes, char way, const char *name, size_t bytes)
{
    char *key = text_format("%c%.*s", way, (int)bytes, name);
    const json_int_t count = json_integer_value(json_object_get(votes, key));
    json_object_set_new(votes, key, json_integer(count + 1));
    free(key);
}

/* For each way to make one of the model's names of this one: wrappers come off, and then the
 * model's base may go on, or else the file's come off. */
static void vote(json_t *votes, const char *name, const model_names *own)
{
    size_t bytes = 0;
    for (int depth = 0; depth <= MOST_WRAPPERS; depth++) {
        const char *rest = name + bytes;
        if (json_object_get(own->all, rest))
            count_vote(votes, AS_IT_IS, name, bytes);
        if (own->base && has_name(own, text_format("%s%s", own->base, rest)))
            count_vote(votes, BELOW_BASE, name, bytes);
        if (!wrapper_bytes(rest)) {
            if (first_word_bytes(rest) && json_object_get(own->all, rest + first_word_bytes(rest)))
                count_vote(votes, AS_IT_IS, name, bytes + first_word_bytes(rest));
            break;
        }
        bytes += wrapper_bytes(rest);
    }
}

/* The key of the way that gives the most of the model's names; without a change unless that gives
 * fewer. */
static char *elect(json_t *entries, const model_names *own)
{
    static const char unchanged[] = {AS_IT_IS, 0};
    json_t *votes = json_object();
    const char *name, *best = unchanged;
    const json_t *member;
    json_object_foreach (entries, name, member)
        vote(votes, name, own);
    json_object_foreach (votes, name, member)
        if (json_integer_value(member) > json_integer_value(json_object_get(votes, best)))
            best = name;
    char *way = text_copy(best);
    json_decref(votes);
    return way;
}

/* The name with another last word. */
static char *sibling(const char *name, const char *word)
{
    const char *dot = strrchr(name, '.');
    return text_format("%.*s%s", dot ? (int)(dot + 1 - name) : 0, name, word);
}

/* The first BERTs named a norm's parameters as TensorFlow does. */
static char *respell(char *name, const model_names *own)
{
    const char *word = text_ends_with(name, ".gamma")  ? "weight"
                       : text_ends_with(name, ".beta") ? "bias"
                                                       : NULL;
    if (!word || json_object_get(own->all, name) || !has_name(own, sibling(name, word)))
        return name;
    char *respelled = sibling(name, word);
    free(name);
    return respelled;
}

static char *new_name(const char *name, const char *way, const model_names *own)
{
    const char *rest = text_after(name, way + 1) ? name + strlen(way + 1) : name;
    const bool goes_below = *way == BELOW_BASE && !json_object_get(own->all, rest);
    return respell(text_format("%s%s", goes_below ? own->base : "", rest), own);
}

/* Where two tensors would get one name, all stay as they are. */
static void rename_entries(weights *stored, const model_names *own)
{
    json_t *renamed = json_object(), *tensor;
    char *way = elect(stored->file.entries, own);
    const char *name;
    json_object_foreach (stored->file.entries, name, tensor) {
        char *changed = new_name(name, way, own);
        json_object_set(renamed, changed, tensor);
        free(changed);
    }
    if (json_object_size(renamed) == json_object_size(stored->file.entries)) {
        json_object_clear(stored->file.entries);
        json_object_update(stored->file.entries, renamed);
        if (way[1])
            message_info("%s: the prefix \"%s\" is taken off its tensors' names", stored->url,
                         text_excerpt(way + 1).text);
    }
    json_decref(renamed);
    free(way);
}

/* A file may have a tied weight under any one of its names. */
static void follow_ties(json_t *entries, const variables *all)
{
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        json_t *tensor = each->role == ROLE_TIED ? json_object_get(entries, each->name) : NULL;
        if (tensor && !json_object_get(entries, all->list.items[each->tied_to].name))
            json_object_set(entries, all->list.items[each->tied_to].name, tensor);
    }
}

/* A further layer in a numbered block, or a further tensor of one of the model's layers, shows that
 * the file is of another architecture. A mask, a table of positions or another task's head do not.
 */
static bool is_spare(const char *name, const model_names *own)
{
    return !json_object_get(own->all, name) && fnmatch("*.[0-9]*.weight", name, 0) != 0 &&
           !has_name(own, sibling(name, "weight"));
}

static void drop_spare_entries(weights *stored, const model_names *own, const text_list *skipped)
{
    name_sample dropped = {0};
    const char *name;
    const json_t *tensor;
    void *next;
    json_object_foreach_safe(stored->file.entries, next, name,
                             tensor) if (is_spare(name, own) && !variables_match(skipped, name))
    {
        name_sample_add(&dropped, name);
        json_object_del(stored->file.entries, name);
    }
    if (dropped.count)
        message_info("%s: the model has no use for %zu of its tensors: %s", stored->url,
                     dropped.count, dropped.names.data);
    free(dropped.names.data);
}

void weights_adopt_names(weights *stored, const variables *all, const text_list *skipped)
{
    model_names own = {json_object(), find_base(all)};
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++)
        json_object_set_new(own.all, each->name, json_null());
    rename_entries(stored, &own);
    follow_ties(stored->file.entries, all);
    if (own.base)
        drop_spare_entries(stored, &own, skipped);
    json_decref(own.all);
    free(own.base);
}
