#include "classes.h"

#include <utf8proc.h>

th_status classes_begin(choice *chosen, const th_dataset_context *context, th_error *error)
{
    const string_list *stored = &chosen->stored_classes;
    if (chosen->kind == TH_TARGET_REALS || chosen->target_columns == 0)
        return TH_OK;
    TH_TRY(labels_adopt(&chosen->labels, context->class_names, context->classes, true, error));
    return labels_adopt(&chosen->labels, (const char *const *)stored->items, stored->count, true,
                        error);
}

/* For the first name of a file. */
static th_status refuse_name(const char *url, const findings *found, const char *cause,
                             th_error *error)
{
    void *first = json_object_iter(found->names);
    int64_t place = json_integer_value(json_object_iter_value(first));
    th_error_set(error,
                 "the label \"%.80s\" is a name, but %s; correct it, or list all the labels in "
                 "order in `class_names`",
                 json_object_iter_key(first), cause);
    const table_row row = {url, .index = place < 0 ? -place : 0, .line = place > 0 ? place : 0};
    return table_blame(&row, TH_INVALID, error);
}

static th_status learn_names(label_rules *labels, const findings *found, th_error *error)
{
    for (void *each = json_object_iter(found->names); each;
         each = json_object_iter_next(found->names, each))
        TH_TRY(labels_find_name(labels, json_object_iter_key(each), &(int64_t){0}, error));
    return TH_OK;
}

/* In one case, and without the punctuation and spaces at its end. The caller frees it. */
static char *fold_label(const char *name)
{
    char *folded = (char *)utf8proc_NFKC_Casefold((const utf8proc_uint8_t *)name);
    for (size_t end = folded ? strlen(folded) : 0; end > 1 && strchr(" .,;:!", folded[end - 1]);)
        folded[--end] = 0;
    return folded;
}

static void warn_of_spellings(const th_dataset_context *context, const string_list *names)
{
    json_t *seen = json_object();
    const char *earlier = NULL;
    for (int64_t index = 0; index < names->count && !earlier; index++) {
        const char *name = names->items[index];
        char *folded = fold_label(name);
        earlier = folded ? json_string_value(json_object_get(seen, folded)) : NULL;
        if (earlier) {
            th_error notice;
            th_error_set(&notice,
                         "%.300s: \"%.80s\" and \"%.80s\" count as two classes; if they are one, "
                         "spell them alike",
                         context->source, earlier, name);
            context->host->say(TH_LEVEL_WARNING, notice.message);
        } else if (folded) {
            json_object_set_new(seen, folded, json_string(name));
        }
        free(folded);
    }
    json_decref(seen);
}

th_status classes_settle(choice *chosen, const th_dataset_context *context, const string_list *urls,
                         const findings *found, th_dataset_info *info, th_error *error)
{
    label_rules *labels = &chosen->labels;
    int64_t highest = -1;
    bool has_numbers = false;
    for (int64_t file = 0; file < urls->count; file++) {
        highest = found[file].highest_class > highest ? found[file].highest_class : highest;
        has_numbers |= highest >= 0 || found[file].target_has_numbers;
    }
    labels->is_learning = !labels->classes;
    for (int64_t file = 0; file < urls->count; file++) {
        if (json_object_size(found[file].names) > 0 && (has_numbers || context->evaluating))
            return refuse_name(urls->items[file], &found[file],
                               has_numbers ? "others are numbers" : "[train] has no names", error);
        TH_TRY(learn_names(labels, &found[file], error));
    }
    if (labels->is_learning) {
        TH_TRY(labels_settle(labels, error));
        warn_of_spellings(context, &labels->names);
    }
    info->classes = highest < 0 ? 0 : highest < 1 ? 2 : highest + 1;
    labels_describe(labels, info);
    return TH_OK;
}
