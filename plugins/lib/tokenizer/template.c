/* The tokens around a text or a pair, such as BERT's [CLS] and [SEP], and truncation. */
#include <inttypes.h>

#include "stages.h"

typedef struct template_item item;

static th_status add_item(template_form *form, int32_t id, int64_t type, th_error *error)
{
    if (form->count == MOST_TEMPLATE_ITEMS || type < 0 || type >= MOST_TOKENS)
        return th_fail(error, TH_DAMAGED, "has a template of over %d tokens, or without a type_id",
                       MOST_TEMPLATE_ITEMS);
    form->items[form->count++] = (item){id, (int32_t)type};
    return TH_OK;
}

static th_status read_id(const tokenizer *self, const json_t *value, int32_t *id, th_error *error)
{
    json_int_t given = json_is_integer(value) ? json_integer_value(value) : -1;
    if (given < 0 || given >= self->facts.size)
        return th_fail(error, TH_DAMAGED, "has a template with a token that is not in it");
    *id = (int32_t)given;
    return TH_OK;
}

static th_status read_item(const tokenizer *self, const json_t *entry, const json_t *tokens,
                           template_form *form, th_error *error)
{
    const json_t *text = json_object_get(entry, "Sequence");
    const json_t *about = text ? text : json_object_get(entry, "SpecialToken");
    const char *name = json_text_of(about, "id");
    int64_t type = json_count_of(about, "type_id");
    if (text && name)
        return add_item(form, *name == 'B' ? SECOND_TEXT : FIRST_TEXT, type, error);
    const json_t *ids = json_object_get(json_object_get(tokens, name ? name : ""), "ids");
    for (size_t i = 0; i == 0 || i < json_array_size(ids); i++) {
        int32_t id;
        TH_TRY(read_id(self, json_array_get(ids, i), &id, error));
        TH_TRY(add_item(form, id, type, error));
    }
    return TH_OK;
}

static int count_items(const template_form *form, int32_t id)
{
    int count = 0;
    for (int i = 0; i < form->count; i++)
        count += form->items[i].id == id;
    return count;
}

static th_status read_form(tokenizer *self, const json_t *part, bool is_pair, th_error *error)
{
    template_form *form = is_pair ? &self->pair : &self->single;
    const json_t *entries = json_object_get(part, is_pair ? "pair" : "single");
    for (size_t i = 0; i < json_array_size(entries); i++)
        TH_TRY(read_item(self, json_array_get(entries, i), json_object_get(part, "special_tokens"),
                         form, error));
    if (count_items(form, FIRST_TEXT) != 1 || count_items(form, SECOND_TEXT) != is_pair)
        return stage_refuse("template", "that does not hold each text once", error);
    return TH_OK;
}

static th_status read_bert(tokenizer *self, const json_t *part, bool is_roberta, th_error *error)
{
    int32_t cls, sep;
    TH_TRY(read_id(self, json_array_get(json_object_get(part, "cls"), 1), &cls, error));
    TH_TRY(read_id(self, json_array_get(json_object_get(part, "sep"), 1), &sep, error));
    self->pair = self->single = (template_form){{{cls, 0}, {FIRST_TEXT, 0}, {sep, 0}}, 3};
    if (is_roberta)
        TH_TRY(add_item(&self->pair, sep, 0, error));
    TH_TRY(add_item(&self->pair, SECOND_TEXT, !is_roberta, error));
    return add_item(&self->pair, sep, !is_roberta, error);
}

static th_status read_one(void *stage, const json_t *part, th_error *error)
{
    tokenizer *self = stage;
    if (json_is_kind(part, "ByteLevel")) /* it changes only offsets */
        return TH_OK;
    if (self->single.count)
        return stage_refuse("post-processor", "Sequence of several templates", error);
    if (json_is_kind(part, "BertProcessing") || json_is_kind(part, "RobertaProcessing"))
        return read_bert(self, part, json_is_kind(part, "RobertaProcessing"), error);
    if (!json_is_kind(part, "TemplateProcessing"))
        return stage_refuse("post-processor", json_text_of(part, "type"), error);
    TH_TRY(read_form(self, part, false, error));
    return read_form(self, part, true, error);
}

th_status template_read(tokenizer *self, const json_t *part, th_error *error)
{
    TH_TRY(stage_read_each(part, "processors", read_one, self, error));
    if (!self->single.count) {
        self->single = (template_form){{{FIRST_TEXT, 0}}, 1};
        self->pair = (template_form){{{FIRST_TEXT, 0}, {SECOND_TEXT, 1}}, 2};
    }
    return TH_OK;
}

/* The shorter text stays whole if it takes half the room at most. An odd id goes to the longer one,
 * or to the second of two equals. */
static void truncate_texts(int64_t kept[2], int64_t room)
{
    if (kept[0] + kept[1] <= room)
        return;
    int shorter = kept[0] > kept[1];
    kept[shorter] = (int64_t)smaller(kept[shorter], room / 2);
    kept[!shorter] = room - kept[shorter];
}

static th_status reserve(token_list *list, int64_t count, th_error *error)
{
    if (count <= list->capacity)
        return TH_OK;
    int64_t capacity = count + count / 2;
    int64_t **arrays[] = {&list->ids, &list->types};
    for (size_t i = 0; i < TH_COUNT(arrays); i++) {
        int64_t *grown = reallocarray(*arrays[i], capacity, sizeof *grown);
        if (!grown)
            return fail_memory(error);
        *arrays[i] = grown;
    }
    list->capacity = capacity;
    return TH_OK;
}

static void append(token_list *list, const int32_t *ids, int64_t first, int64_t count, int64_t type)
{
    for (int64_t i = 0; i < count; i++, list->count++) {
        list->ids[list->count] = ids[first + i];
        list->types[list->count] = type;
    }
}

th_status template_apply(const tokenizer *self, const token_input *input, int64_t first_count,
                         token_list *into, th_error *error)
{
    const template_form *form = input->pair ? &self->pair : &self->single;
    const int32_t *ids = (const int32_t *)into->scratch->ids.data;
    int64_t count = (int64_t)(into->scratch->ids.bytes / sizeof *ids);
    int64_t own = input->is_bare ? 0 : form->count - (input->pair ? 2 : 1);
    int64_t kept[2] = {first_count, count - first_count};
    if (input->most && input->most < own)
        return th_fail(error, TH_INVALID,
                       "cannot be cut to %" PRId64 " tokens: the tokenizer alone adds %" PRId64,
                       input->most, own);
    if (input->most)
        truncate_texts(kept, input->most - own);
    into->dropped = count - kept[0] - kept[1];
    TH_TRY(reserve(into, kept[0] + kept[1] + form->count, error));
    bool is_past_text = false;
    for (const item *each = form->items; each < form->items + form->count; each++) {
        bool is_second = each->id == SECOND_TEXT;
        is_past_text |= each->id < 0;
        if (each->id < 0)
            append(into, ids, is_second ? first_count : 0, kept[is_second], each->type);
        else if (!input->is_bare && !(is_past_text ? input->lacks_end : input->lacks_start))
            append(into, &each->id, 0, 1, each->type);
    }
    return TH_OK;
}

th_status tokenizer_pad(const tokenizer *self, token_list *list, int64_t length, th_error *error)
{
    TH_TRY(reserve(list, length, error));
    const int32_t pad = (int32_t)self->facts.pad;
    while (list->count < length)
        append(list, &pad, 0, 1, 0);
    return TH_OK;
}
