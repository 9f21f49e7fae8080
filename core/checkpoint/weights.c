#include "checkpoint/weights.h"

#include "base/message.h"
#include "checkpoint/weights_names.h"
#include "ir/shapes.h"

#include <fnmatch.h>

#define PIECE_FLOATS (INT64_C(1) << 20)
#define PASSES 2 /* a reply may have come damaged */

static void compare_tensor(const variable *wanted, const json_t *tensor, name_sample *unlike)
{
    th_shape found = safetensors_shape(tensor);
    if (found.type == TH_INT64 && wanted->role == TH_ROLE_BUFFER) /* such as a table of indices */
        found.type = TH_FLOAT32;
    if (shape_equal(&found, &wanted->shape))
        return;
    const char *dtype = json_member_text(tensor, "dtype");
    char *both = text_format("%s (%s %s, not %s)", wanted->name, dtype ? dtype : "no type",
                             shape_text(&found).text, shape_text(&wanted->shape).text);
    name_sample_add(unlike, both);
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
           (chosen->starting &&
            (each->is_adapter || variables_match(&chosen->skipped, each->name)));
}

static th_status match(const weights *stored, const selection *chosen, th_error *error)
{
    enum {
        MISSING,
        UNEXPECTED,
        UNLIKE
    };
    static const char *const headings[] = {
        [MISSING] = "missing", [UNEXPECTED] = "unexpected", [UNLIKE] = "of another shape or type"};
    name_sample kinds[TH_COUNT(headings)] = {{0}};
    const variables *all = chosen->all;
    const json_t *tensor;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        if (variable_is_optimizers(each) != chosen->optimizer || starts_afresh(chosen, each))
            continue;
        if ((tensor = json_object_get(stored->file.entries, each->name)))
            compare_tensor(each, tensor, &kinds[UNLIKE]);
        else if (each->role != TH_ROLE_COUNTER && each->role != ROLE_TIED)
            name_sample_add(&kinds[MISSING], each->name);
    }
    const char *name;
    json_object_foreach (stored->file.entries, name, tensor) {
        int64_t index = variables_find(all, name);
        if (index < 0 ? !variables_match(&chosen->skipped, name)
                      : variable_is_optimizers(&all->list.items[index]) != chosen->optimizer)
            name_sample_add(&kinds[UNEXPECTED], name);
    }

    th_status status = TH_OK;
    th_error_set(error, "%s: does not fit the %s", stored->url,
                 chosen->optimizer ? "optimizer" : "model");
    for (size_t i = 0; i < TH_COUNT(kinds); i++) {
        if (kinds[i].count)
            status = th_fail(error, TH_FAILED, "%s\n  %zu %s: %s", error->message, kinds[i].count,
                             headings[i], kinds[i].names.data);
        free(kinds[i].names.data);
    }
    return status;
}

static th_status adopt_and_match(weights *stored, const selection *chosen, th_error *error)
{
    if (!chosen->all->lora_scale)
        TH_TRY(weights_merge_adapters(stored, error));
    if (!chosen->optimizer)
        weights_adopt_names(stored, chosen->all, &chosen->skipped);
    return match(stored, chosen, error);
}

th_status weights_match(weights *stored, const variables *all, bool optimizer, th_error *error)
{
    return adopt_and_match(stored, &(selection){.all = all, .optimizer = optimizer}, error);
}

typedef struct transfer {
    const json_t *tensor;
    const variable *to;
} transfer;

typedef LIST(transfer) transfers;

static int compare_transfers(const void *left, const void *right)
{
    return weights_compare_places(((const transfer *)left)->tensor,
                                  ((const transfer *)right)->tensor);
}

static th_status copy_tensor(weights *stored, transfer one, engine *model, float *values,
                             th_error *error)
{
    const int64_t count = th_shape_count(&one.to->shape);
    for (int64_t first = 0; first < count; first += PIECE_FLOATS) {
        const variable piece = variable_piece(one.to, first, MIN(PIECE_FLOATS, count - first));
        const int64_t floats = th_shape_count(&piece.shape);
        TH_TRY(weights_read(stored, one.tensor, first, floats, piece.shape.type, values, error));
        if (piece.role != TH_ROLE_COUNTER && !piece.may_be_infinite &&
            !floats_are_finite(values, floats))
            return th_fail(error, TH_DAMAGED, "%s: %s holds a NaN or an infinity", stored->url,
                           piece.name);
        TH_TRY(engine_write(model, &piece, values, error));
    }
    return TH_OK;
}

/* In the order of the file. */
static th_status copy_tensors(weights *stored, transfers *all, engine *model, th_error *error)
{
    if (all->count)
        qsort(all->items, all->count, sizeof *all->items, compare_transfers);
    float *values = memory_new(PIECE_FLOATS * sizeof *values);
    progress_note wait = {0};
    progress_begin(&wait, "reading %s", stored->url);
    th_status status = TH_DAMAGED;
    for (int pass = 0; pass < PASSES && status == TH_DAMAGED; pass++) {
        status = TH_OK;
        for (size_t i = 0; i < all->count && status == TH_OK; i++)
            status = copy_tensor(stored, all->items[i], model, values, error);
        status = weights_end_pass(stored, status, error);
    }
    progress_end(&wait);
    free(values);
    return status;
}

static th_status write_variables(weights *stored, const selection *chosen, engine *model,
                                 th_error *error)
{
    const variables *all = chosen->all;
    transfers found = {0};
    th_status status = TH_OK;
    for (size_t i = 0; i < all->list.count && status == TH_OK; i++) {
        const variable *each = &all->list.items[i];
        const json_t *tensor = json_object_get(stored->file.entries, each->name);
        if (variable_is_optimizers(each) != chosen->optimizer || each->role == ROLE_TIED)
            continue;
        if (tensor && !starts_afresh(chosen, each))
            *list_add(&found) = (transfer){tensor, each};
        else
            status = engine_initialize_one(model, each, error);
    }
    if (status == TH_OK)
        status = copy_tensors(stored, &found, model, error);
    free(found.items);
    return status;
}

static selection select_from(const engine *model, bool optimizer)
{
    return (selection){.all = &model->variables,
                       .optimizer = optimizer,
                       .skipped = options_texts(model->config->model.options, "skip_weights")};
}

th_status weights_preload(weights *stored, engine *model, bool optimizer, th_error *error)
{
    const selection chosen = model ? select_from(model, optimizer) : (selection){0};
    if (!model || match(stored, &chosen, error) != TH_OK)
        return copy_tensors(stored, &(transfers){0}, NULL, error);
    TH_TRY(write_variables(stored, &chosen, model, error));
    stored->is_loaded = true;
    return TH_OK;
}

th_status weights_load(weights *stored, engine *model, bool optimizer, th_error *error)
{
    if (stored->is_loaded)
        return TH_OK;
    const selection chosen = select_from(model, optimizer);
    TH_TRY(adopt_and_match(stored, &chosen, error));
    return write_variables(stored, &chosen, model, error);
}

static bool lacks_head(const weights *stored, const variables *all)
{
    bool lacks = false;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        if (each->in_head && (each->is_shared || json_object_get(stored->file.entries, each->name)))
            return false;
        lacks |= each->in_head;
    }
    return lacks;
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

static void announce_fresh(const weights *stored, const selection *chosen)
{
    name_sample head = {0};
    name_sample skipped = {0};
    const variables *all = chosen->all;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++)
        if (!variable_is_optimizers(each) && !each->is_adapter && starts_afresh(chosen, each))
            name_sample_add(chosen->new_head && each->in_head ? &head : &skipped, each->name);
    const int64_t head_size = other_head_size(stored, all);
    if (head.count && head_size)
        message_info("%s: its head has another size, %s outputs, so these start afresh: %s",
                     stored->url, text_number(head_size).text, head.names.data);
    else if (head.count)
        message_info("%s: has no head for this model, so these start afresh: %s", stored->url,
                     head.names.data);
    if (skipped.count)
        message_info("%s: by [model] skip_weights, these start afresh: %s", stored->url,
                     skipped.names.data);
    free(head.names.data);
    free(skipped.names.data);
}

static th_status choose_for_start(weights *stored, selection *chosen, th_error *error)
{
    TH_TRY(weights_merge_adapters(stored, error));
    weights_adopt_names(stored, chosen->all, &chosen->skipped);
    chosen->starting = true;
    chosen->new_head = other_head_size(stored, chosen->all) > 0 || lacks_head(stored, chosen->all);
    return TH_OK;
}

th_status weights_find_fresh(weights *stored, const variables *all, text_list skipped, bool *fresh,
                             th_error *error)
{
    selection chosen = {.all = all, .skipped = skipped};
    TH_TRY(choose_for_start(stored, &chosen, error));
    for (size_t i = 0; i < all->list.count; i++)
        fresh[i] = starts_afresh(&chosen, &all->list.items[i]);
    return TH_OK;
}

th_status weights_start_from(weights *stored, engine *model, th_error *error)
{
    selection chosen = select_from(model, false);
    TH_TRY(choose_for_start(stored, &chosen, error));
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
    announce_fresh(stored, &chosen);
    return write_variables(stored, &chosen, model, error);
}
