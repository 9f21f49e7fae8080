#include "labels.h"

#include <ctype.h>
#include <errno.h>
#include <internal/encoding.h>
#include <internal/unicode.h>
#include <inttypes.h>

enum {
    MOST_LABEL_BYTES = 4096,
    MOST_LEARNT = 1 << 20,
    MOST_LEARNT_BYTES = 64 << 20,
};

static bool parse_number(const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return end > text && !*end && !errno;
}

/* Moves `*at` past white space, and returns the length without that at either end. */
static size_t trim(const char **at, size_t bytes)
{
    for (; bytes > 0 && isspace((uint8_t)(*at)[0]); bytes--)
        ++*at;
    while (bytes > 0 && isspace((uint8_t)(*at)[bytes - 1]))
        bytes--;
    return bytes;
}

static th_status note_class(label_rules *rules, const char *name, int64_t number, th_error *error)
{
    if (!rules->classes)
        rules->classes = json_object();
    if (number >= rules->count)
        rules->count = number + 1;
    char *key = unicode_composed(name);
    bool failed = !key || json_object_set_new_nocheck(
                              rules->classes, key,
                              json_integer(json_object_get(rules->classes, key) ? -1 : number));
    free(key);
    return failed ? fail_memory(error) : TH_OK;
}

/* A label is trimmed, but a name from a list of lines may still have its line's end. */
static th_status note_trimmed(label_rules *rules, const char *name, int64_t number, th_error *error)
{
    size_t whole = strlen(name), bytes = trim(&name, whole);
    if (bytes == whole)
        return TH_OK;
    char *trimmed;
    TH_TRY(string_format(&trimmed, error, "%.*s", (int)bytes, name));
    th_status status = json_object_get(rules->classes, trimmed)
                           ? TH_OK
                           : note_class(rules, trimmed, number, error);
    free(trimmed);
    return status;
}

static th_status add_own(label_rules *rules, const char *name, th_error *error)
{
    TH_TRY(note_class(rules, name, rules->names.count, error));
    return strings_add(&rules->names, error, "%s", name);
}

th_status labels_read(label_rules *rules, const th_dataset_context *context, th_error *error)
{
    const th_options *options = context->options;
    *rules = (label_rules){.first = th_option_integer(options, "first_label")};
    for (uint32_t item = 0; item < options->count(options, "class_names"); item++) {
        const char *name = options->text(options, "class_names", item);
        rules->has_numerals |= parse_number(name, &(int64_t){0});
        TH_TRY(add_own(rules, name, error));
    }
    return TH_OK;
}

void labels_free(label_rules *rules)
{
    strings_free(&rules->names);
    json_decref(rules->classes);
}

th_status labels_adopt(label_rules *rules, const char *const *names, int64_t count, bool as_own,
                       th_error *error)
{
    if (rules->classes)
        return TH_OK;
    for (int64_t number = 0; number < count; number++)
        TH_TRY(as_own ? add_own(rules, names[number], error)
                      : note_class(rules, names[number], number, error));
    for (int64_t number = 0; number < count; number++)
        TH_TRY(note_trimmed(rules, names[number], number, error));
    return TH_OK;
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

th_status labels_settle(label_rules *rules, th_error *error)
{
    string_list *names = &rules->names;
    rules->is_learning = false;
    if (names->count > 0)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
    json_decref(rules->classes);
    rules->classes = NULL;
    return labels_adopt(rules, (const char *const *)names->items, names->count, false, error);
}

void labels_describe(const label_rules *rules, th_dataset_info *info)
{
    if (rules->names.count == 0)
        return;
    info->classes = rules->names.count;
    info->class_names = (const char *const *)rules->names.items;
}

th_status labels_find_number(const label_rules *rules, int64_t number, int64_t *found,
                             th_error *error)
{
    if (rules->first > 0 && number < rules->first)
        return th_fail(error, TH_DAMAGED, "holds %" PRId64 ", but `first_label` is %" PRId64,
                       number, rules->first);
    *found = number - rules->first;
    return TH_OK;
}

static th_status learn(label_rules *rules, const char *name, th_error *error)
{
    if (rules->names.count == MOST_LEARNT || rules->names.bytes > MOST_LEARNT_BYTES)
        return th_fail(error, TH_FAILED, "names yet another class, after %s",
                       grouped(rules->names.count).text);
    return add_own(rules, name, error);
}

/* `name` is composed. */
static th_status look_up(label_rules *rules, const char *name, int64_t *found, th_error *error)
{
    if (rules->is_learning && !json_object_get(rules->classes, name))
        TH_TRY(learn(rules, name, error));
    const json_t *number = json_object_get(rules->classes, name);
    *found = json_integer_value(number);
    if (number && *found >= 0)
        return TH_OK;
    int shown = (int)smaller(strcspn(name, "\r\n"), 80);
    if (!rules->classes)
        return th_fail(
            error, TH_DAMAGED,
            "holds \"%.*s\", which is not a class's number; where labels are names, list "
            "them in order, as in `class_names = cat, dog`",
            shown, name);
    return th_fail(error, TH_DAMAGED,
                   "holds \"%.*s\", which %s; see `class_names`, in the settings or the index",
                   shown, name,
                   number ? "is the name of several classes" : "is not a class's name");
}

th_status labels_find_name(label_rules *rules, const char *name, int64_t *found, th_error *error)
{
    char *composed = unicode_composed(name);
    th_status status = composed ? look_up(rules, composed, found, error) : fail_memory(error);
    free(composed);
    return status;
}

static th_status find_decoded(label_rules *rules, const char *at, size_t bytes, int64_t *found,
                              th_error *error)
{
    bytes = trim(&at, bytes);
    char text[MOST_LABEL_BYTES + 1];
    if (bytes > MOST_LABEL_BYTES)
        return th_fail(error, TH_DAMAGED, "has %s bytes, which is too long for a label",
                       grouped(bytes).text);
    *(char *)mempcpy(text, at, bytes) = 0;
    int64_t number;
    return !rules->has_numerals && parse_number(text, &number)
               ? labels_find_number(rules, number, found, error)
               : labels_find_name(rules, text, found, error);
}

th_status labels_find_text(label_rules *rules, const void *data, uint64_t bytes, int64_t *found,
                           th_error *error)
{
    decoded_text text;
    th_status status = encoding_decode(data, bytes, &text, error);
    if (status == TH_OK)
        status = find_decoded(rules, text.data, text.bytes, found, error);
    free(text.converted);
    return status;
}
