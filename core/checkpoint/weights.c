#include "checkpoint/weights.h"

#include "base/message.h"
#include "ir/shapes.h"

#include <fnmatch.h>

#define MOST_NAMED 6
#define MOST_WRAPPERS 8

/* Of the prefixes that PyTorch's wrappers add: DataParallel, torch.compile and Lightning. */
static size_t wrapper_bytes(const char *name)
{
    static const char *const wrappers[] = {"module.", "_orig_mod.", "model."};
    for (size_t i = 0; i < TH_COUNT(wrappers); i++)
        if (text_after(name, wrappers[i]))
            return strlen(wrappers[i]);
    return 0;
}

/* Counts one for each run of wrappers at the start of `name` that leaves one of the `own` names. */
static void vote(json_t *votes, const char *name, const json_t *own)
{
    size_t bytes = 0;
    for (int depth = 0; depth <= MOST_WRAPPERS; depth++) {
        if (json_object_get(own, name + bytes)) {
            char *prefix = text_slice(name, bytes);
            json_int_t count = json_integer_value(json_object_get(votes, prefix));
            json_object_set_new(votes, prefix, json_integer(count + 1));
            free(prefix);
        }
        if (!wrapper_bytes(name + bytes))
            break;
        bytes += wrapper_bytes(name + bytes);
    }
}

/* The wrappers behind which the file has the most of the model's names; "" unless that is more than
 * it has as they are. */
static char *find_prefix(json_t *entries, const variables *all)
{
    json_t *own = json_object(), *votes = json_object();
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++)
        json_object_set_new(own, each->name, json_null());
    const char *name;
    const json_t *member;
    json_object_foreach (entries, name, member)
        vote(votes, name, own);
    const char *best = "";
    json_object_foreach (votes, name, member)
        if (json_integer_value(member) > json_integer_value(json_object_get(votes, best)))
            best = name;
    char *prefix = text_copy(best);
    json_decref(votes);
    json_decref(own);
    return prefix;
}

/* Where two tensors would get one name, all stay as they are. */
static void take_off_prefix(const weights *stored, const variables *all)
{
    json_t *entries = stored->file.entries, *renamed = json_object(), *tensor;
    char *prefix = find_prefix(entries, all);
    const char *name;
    json_object_foreach (entries, name, tensor)
        json_object_set(renamed, text_after(name, prefix) ? name + strlen(prefix) : name, tensor);
    if (*prefix && json_object_size(renamed) == json_object_size(entries)) {
        json_object_clear(entries);
        json_object_update(entries, renamed);
        message_info("%s: the prefix \"%s\" is taken off its tensors' names", stored->url, prefix);
    }
    json_decref(renamed);
    free(prefix);
}

/* Differences of one kind, the first few by name. */
typedef struct difference {
    const char *heading;
    size_t count;
    buffer names;
} difference;

static void note(difference *kind, const char *name)
{
    if (kind->count++ < MOST_NAMED)
        buffer_join(&kind->names, ", ", text_excerpt(name).text);
}

static void compare_tensor(const variable *wanted, const json_t *tensor, difference *unlike)
{
    th_shape found = safetensors_shape(tensor);
    if (found.type == TH_INT64 && wanted->role == TH_ROLE_BUFFER) /* such as a table of indices */
        found.type = TH_FLOAT32;
    if (shape_equal(&found, &wanted->shape))
        return;
    const char *dtype = json_member_text(tensor, "dtype");
    char *both = text_format("%s (%s %s, not %s)", wanted->name, dtype ? dtype : "no type",
                             shape_text(&found).text, shape_text(&wanted->shape).text);
    note(unlike, both);
    free(both);
}

/* Which variables a file is to fill. */
typedef struct selection {
    const variables *all;
    bool optimizer;
    text_list skipped; /* globs of the file's tensors that need no variable */
    bool starting;     /* so the variables that they match start afresh */
    bool new_head;
} selection;

static bool starts_afresh(const selection *chosen, const variable *each)
{
    return (chosen->new_head && each->in_head) ||
           (chosen->starting && variables_match(&chosen->skipped, each->name));
}

static th_status match(const weights *stored, const selection *chosen, th_error *error)
{
    enum {
        MISSING,
        UNEXPECTED,
        UNLIKE
    };
    difference kinds[] = {[MISSING] = {.heading = "missing"},
                          [UNEXPECTED] = {.heading = "unexpected"},
                          [UNLIKE] = {.heading = "of another shape or type"}};
    const variables *all = chosen->all;
    const json_t *tensor;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        if (variable_is_optimizers(each) != chosen->optimizer || starts_afresh(chosen, each))
            continue;
        if ((tensor = json_object_get(stored->file.entries, each->name)))
            compare_tensor(each, tensor, &kinds[UNLIKE]);
        else if (each->role != TH_ROLE_COUNTER && each->role != ROLE_TIED)
            note(&kinds[MISSING], each->name);
    }
    const char *name;
    json_object_foreach (stored->file.entries, name, tensor) {
        int64_t index = variables_find(all, name);
        if (index < 0 ? !variables_match(&chosen->skipped, name)
                      : variable_is_optimizers(&all->list.items[index]) != chosen->optimizer)
            note(&kinds[UNEXPECTED], name);
    }

    th_status status = TH_OK;
    th_error_set(error, "%s: does not fit the %s", stored->url,
                 chosen->optimizer ? "optimizer" : "model");
    for (difference *kind = kinds; kind < kinds + TH_COUNT(kinds); kind++) {
        if (kind->count)
            status =
                th_fail(error, TH_FAILED, "%s\n  %zu %s: %s%s", error->message, kind->count,
                        kind->heading, kind->names.data, kind->count > MOST_NAMED ? " ..." : "");
        free(kind->names.data);
    }
    return status;
}

th_status weights_match(const weights *stored, const variables *all, bool optimizer,
                        th_error *error)
{
    take_off_prefix(stored, all);
    return match(stored, &(selection){.all = all, .optimizer = optimizer}, error);
}

static th_status write_variables(const weights *stored, const selection *chosen, engine *model,
                                 th_error *error)
{
    const variables *all = chosen->all;
    uint64_t seed = (uint64_t)options_integer(model->config->run, "seed");
    void *values;
    th_status status = memory_large(variables_largest_bytes(all), "the weights", &values, error);
    for (size_t i = 0; i < all->list.count && status == TH_OK; i++) {
        const variable *each = &all->list.items[i];
        const json_t *tensor = json_object_get(stored->file.entries, each->name);
        bool counter = each->role == TH_ROLE_COUNTER;
        if (variable_is_optimizers(each) != chosen->optimizer || each->role == ROLE_TIED)
            continue;
        if (tensor && !starts_afresh(chosen, each))
            safetensors_read(&stored->file, tensor, each->shape.type, values);
        else
            variable_initialize(each, seed, values);
        if (counter || each->may_be_infinite ||
            floats_are_finite(values, th_shape_count(&each->shape)))
            status = engine_write(model, each, values, error);
        else
            status = th_fail(error, TH_DAMAGED, "%s: %s holds a NaN or an infinity", stored->url,
                             each->name);
    }
    free(values);
    return status;
}

static selection select_from(const engine *model, bool optimizer)
{
    return (selection){.all = &model->variables,
                       .optimizer = optimizer,
                       .skipped = options_texts(model->config->model.options, "skip_weights")};
}

th_status weights_load(const weights *stored, engine *model, bool optimizer, th_error *error)
{
    take_off_prefix(stored, &model->variables);
    const selection chosen = select_from(model, optimizer);
    TH_TRY(match(stored, &chosen, error));
    return write_variables(stored, &chosen, model, error);
}

/* How many scores the file's head gives, where that alone sets it apart from the model's; else 0.
 */
static int64_t other_head_size(const weights *stored, const variables *all)
{
    int64_t size = 0;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        if (!each->in_head)
            continue;
        const json_t *tensor = json_object_get(stored->file.entries, each->name);
        if (!tensor)
            return 0;
        th_shape found = safetensors_shape(tensor);
        th_shape resized = each->shape;
        resized.dims[0] = size = size ? size : found.dims[0];
        if (!shape_equal(&found, &resized) || size == each->shape.dims[0])
            return 0;
    }
    return size;
}

static void announce_fresh(const weights *stored, const selection *chosen, int64_t head_size)
{
    difference head = {0};
    difference skipped = {0};
    const variables *all = chosen->all;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++)
        if (!variable_is_optimizers(each) && starts_afresh(chosen, each))
            note(chosen->new_head && each->in_head ? &head : &skipped, each->name);
    if (head.count)
        message_info("%s: its head has another size, %s outputs, so these start afresh: %s",
                     stored->url, text_number(head_size).text, head.names.data);
    if (skipped.count)
        message_info("%s: by [model] skip_weights, these start afresh: %s%s", stored->url,
                     skipped.names.data, skipped.count > MOST_NAMED ? " ..." : "");
    free(head.names.data);
    free(skipped.names.data);
}

th_status weights_start_from(const weights *stored, engine *model, th_error *error)
{
    take_off_prefix(stored, &model->variables);
    int64_t head_size = other_head_size(stored, &model->variables);
    selection chosen = select_from(model, false);
    chosen.starting = true;
    chosen.new_head = head_size > 0;
    th_status status = match(stored, &chosen, error);
    if (status != TH_OK && fnmatch("*[0-9]-of-[0-9]*.safetensors*", stored->url, 0) == 0)
        return th_fail(
            error, status,
            "%s\n  the file seems to be one shard; set [model] weights to the " WEIGHTS_INDEX
            " beside it",
            error->message);
    if (status != TH_OK)
        return th_fail(error, status,
                       "%s\n  choose the [model] plugin and options that made the file, or name "
                       "what to do without in [model] skip_weights",
                       error->message);
    announce_fresh(stored, &chosen, head_size);
    return write_variables(stored, &chosen, model, error);
}
