#include "config/options.h"

#include "base/message.h"
#include "base/secret.h"
#include "base/status.h"
#include "config/kept.h"
#include "config/syntax.h"

#include <inttypes.h>
#include <unistd.h>

static const value *find_item(const option *one, uint32_t item)
{
    static const value absent = {0};
    return one && item < one->count ? &one->items[item] : &absent;
}

static int64_t integer_of(const options *all, const option *one, uint32_t item)
{
    const value *found = find_item(one, item);
    if (!one || !all->pace || !(found->number.unit & UNITS_OF_TRAINING))
        return found->integer;
    if (one->declared->type == TH_OPTION_EVALUATIONS)
        return quantity_intervals(found->number, all->between_evaluations, all->pace);
    return quantity_batches(found->number, all->pace);
}

static double real_of(const options *all, const option *one, uint32_t item)
{
    const value *found = find_item(one, item);
    return found->number.unit & UNITS_OF_TRAINING ? (double)integer_of(all, one, item)
                                                  : found->number.amount;
}

void (*options_on_misreading)(const char *message);

/* A reader cannot fail, and the plugin would go on with a 0 or a NULL that nobody chose. */
__attribute__((noreturn)) static void refuse_reading(const options *all, const char *name,
                                                     const char *fault, const char *hint)
{
    const char *owner = options_text(all, "plugin");
    th_error error;
    th_error_set(&error, "%s%s%s: the plugin has a fault: it reads the option \"%s\"%s%s",
                 all->label, owner ? " " : "", owner ? owner : "", name, fault, hint);
    if (options_on_misreading)
        options_on_misreading(error.message);
    else
        dprintf(STDERR_FILENO, "error: %s\n", error.message);
    _exit(EXIT_FAILED);
}

static const option *find_declared(const th_options *reader, const char *name)
{
    const options *all = (const options *)reader;
    const option *found = options_find(all, name);
    if (found)
        return found;
    speller spelling = {.wrong = name};
    for (size_t i = 0; i < all->count; i++)
        speller_consider(&spelling, all->items[i].declared->name);
    refuse_reading(all, name, ", which it does not declare", speller_hint(&spelling).text);
}

static const option *find_number(const th_options *reader, const char *name, bool whole)
{
    const options *all = (const options *)reader;
    const option *found = find_declared(reader, name);
    uint32_t type = found->declared->type;
    bool is_real = type == TH_OPTION_REAL || type == TH_OPTION_SECONDS;
    if (type == TH_OPTION_TEXT || (whole ? is_real : type == TH_OPTION_CHOICE))
        refuse_reading(all, name,
                       whole ? " as an integer, but its type is " : " as a real, but its type is ",
                       value_type_name(found->declared).text);
    if (!all->pace && (find_item(found, 0)->number.unit & UNITS_OF_TRAINING))
        refuse_reading(all, name, " as a number of batches, which only a schedule can", "");
    return found;
}

static uint32_t read_count(const th_options *reader, const char *name)
{
    return find_declared(reader, name)->count;
}

static int64_t read_integer(const th_options *reader, const char *name, uint32_t item)
{
    return integer_of((const options *)reader, find_number(reader, name, true), item);
}

static double read_real(const th_options *reader, const char *name, uint32_t item)
{
    return real_of((const options *)reader, find_number(reader, name, false), item);
}

static const char *read_text(const th_options *reader, const char *name, uint32_t item)
{
    return find_item(find_declared(reader, name), item)->text;
}

static size_t count_declared(const th_option *const *declared)
{
    size_t count = 0;
    while (declared && declared[count])
        count++;
    return count;
}

options *options_new(settings *owner, const char *label, origin where,
                     const th_option *const *of_host, const th_option *const *of_plugin)
{
    size_t hosts = count_declared(of_host);
    size_t total = hosts + count_declared(of_plugin);
    options *all = pool_keep(&owner->memory, memory_new(sizeof *all));
    *all = (options){
        .reader = {sizeof all->reader, 0, read_count, read_integer, read_real, read_text},
        .owner = owner,
        .label = pool_keep(&owner->memory, text_copy(label)),
        .origin = where,
        .items = pool_keep(&owner->memory, memory_new(total * sizeof *all->items)),
    };
    for (size_t i = 0; i < total; i++) {
        const th_option *declared = i < hosts ? of_host[i] : of_plugin[i - hosts];
        if (!options_find(all, declared->name))
            all->items[all->count++] = (option){.declared = declared, .origin = where};
    }
    return all;
}

option *options_find(const options *all, const char *name)
{
    for (size_t i = 0; i < all->count; i++)
        if (text_equal(all->items[i].declared->name, name))
            return &all->items[i];
    return NULL;
}

void options_problem(const options *all, const char *name, const char *format, ...)
{
    const option *faulty = options_find(all, name);
    va_list arguments;
    va_start(arguments, format);
    char *cause = printable_format_list(format, arguments);
    va_end(arguments);
    bool shown = faulty->text && *faulty->text && !(faulty->declared->flags & TH_OPTION_SECRET);
    char *redacted = settings_shown(shown ? faulty->text : "", shown ? faulty->entry : NULL);
    settings_problem(all->owner, faulty->origin, "%s %s%s%s: %s", all->label, name,
                     shown ? " = " : "", text_excerpt(redacted).text, cause);
    free(redacted);
    free(cause);
}

static th_status split_items(const option *one, text_list *texts, th_error *error)
{
    const th_option *declared = one->declared;
    if (!declared->max_items) {
        if (*one->text)
            *list_add(texts) = text_copy(one->text);
        else if (declared->fallback || (declared->flags & TH_OPTION_REQUIRED))
            return th_fail(error, TH_INVALID, "the value is empty");
        return TH_OK;
    }
    TH_TRY(syntax_split(one->text, texts, error));
    if (texts->count >= declared->min_items && texts->count <= declared->max_items)
        return TH_OK;
    if (declared->min_items == declared->max_items)
        return th_fail(error, TH_INVALID, "expected %u items, not %zu", declared->min_items,
                       texts->count);
    return th_fail(error, TH_INVALID, "expected %u to %u items, not %zu", declared->min_items,
                   declared->max_items, texts->count);
}

static void set_text(options *all, option *one, const char *text)
{
    pool *memory = &all->owner->memory;
    one->text = pool_keep(memory, text_copy(text));
    if (one->declared->flags & TH_OPTION_SECRET)
        secret_add(text);

    text_list texts = {0};
    th_error error;
    th_status status = split_items(one, &texts, &error);
    one->items = pool_keep(memory, memory_new(texts.count * sizeof *one->items));
    for (size_t i = 0; i < texts.count && status == TH_OK; i++) {
        char *item = pool_keep(memory, text_copy(texts.items[i]));
        secret_add_urls(item);
        status = value_parse(one->declared, item, &one->items[i], &error);
        if (one->declared->type == TH_OPTION_CHOICE)
            text_lower(item);
    }
    one->count = status == TH_OK ? (uint32_t)texts.count : 0;
    if (status != TH_OK)
        options_problem(all, one->declared->name, "%s", error.message);
    text_list_free(&texts);
}

static void refuse_unknown(const options *all, const char *name, origin where)
{
    speller spelling = {.wrong = name};
    buffer known = {0};
    for (size_t i = 0; i < all->count; i++) {
        speller_consider(&spelling, all->items[i].declared->name);
        buffer_join(&known, ", ", all->items[i].declared->name);
    }
    if (spelling.nearest)
        settings_problem(all->owner, where, "%s has no key \"%s\"%s", all->label, name,
                         speller_hint(&spelling).text);
    else
        settings_problem(all->owner, where, "%s has no key \"%s\"; it has %s", all->label, name,
                         known.data ? known.data : "none");
    free(known.data);
}

static void give(options *all, const char *name, const char *text, origin where, const entry *from)
{
    option *one = options_find(all, name);
    if (!one) {
        refuse_unknown(all, name, where);
        return;
    }
    one->given = true;
    one->origin = where;
    one->entry = from;
    if (text)
        set_text(all, one, text);
}

void options_give(options *all, const char *name, const char *text, origin where)
{
    give(all, name, text, where, NULL);
}

void options_inherit(options *all, const option *from)
{
    option *own = options_find(all, from->declared->name);
    const th_option *declared = own->declared;
    *own = *from;
    own->declared = declared;
    own->given = true;
}

void options_default(options *all, const char *name, const char *text)
{
    option *one = options_find(all, name);
    if (!one->given)
        set_text(all, one, text);
}

static void restore_default(options *all, option *one)
{
    const char *name = one->declared->name;
    const char *kept = kept_default(all->owner, all->section, options_text(all, "plugin"), name);
    char *today = option_canonical(one);
    if (kept && !text_equal(kept, today)) {
        message_info("%s %s stays %s, as when the run began; a new run gets %s", all->label, name,
                     *kept ? kept : "unset", *today ? today : "none");
        if (*kept)
            set_text(all, one, kept);
        else
            *one = (option){.declared = one->declared, .origin = one->origin};
    }
    free(today);
}

void options_complete(options *all)
{
    for (option *one = all->items; one < all->items + all->count; one++) {
        if (one->given)
            continue;
        const char *implied = settings_implied(all->owner, all->section, one->declared->name);
        if (implied) {
            one->origin = (origin){all->owner->implied_by, 0};
            set_text(all, one, implied);
        }
        if (!one->text && one->declared->fallback)
            set_text(all, one, one->declared->fallback);
        restore_default(all, one);
        if (!one->text && (one->declared->flags & TH_OPTION_REQUIRED))
            settings_problem(all->owner, all->origin, "%s needs `%s`: %s", all->label,
                             one->declared->name, one->declared->help);
    }
}

options *options_from_section(settings *owner, const char *section, const th_option *const *of_host,
                              const th_option *const *of_plugin, bool lenient)
{
    const entry *first = settings_find(owner, section, NULL);
    char *label = text_format("[%s]", section);
    options *all = options_new(owner, label, first ? first->origin : (origin){owner->source, 0},
                               of_host, of_plugin);
    free(label);
    all->section = pool_keep(&owner->memory, text_copy(section));
    for (size_t i = 0; i < owner->entries.count; i++) {
        const entry *each = owner->entries.items[i];
        if (each->key && text_equal(each->section, section) &&
            (!lenient || options_find(all, each->key)))
            give(all, each->key, each->value, each->origin, each);
    }
    return all;
}

const char *options_text(const options *all, const char *name)
{
    return find_item(options_find(all, name), 0)->text;
}

int64_t options_integer(const options *all, const char *name)
{
    return integer_of(all, options_find(all, name), 0);
}

double options_real(const options *all, const char *name)
{
    return real_of(all, options_find(all, name), 0);
}

quantity options_quantity(const options *all, const char *name)
{
    return find_item(options_find(all, name), 0)->number;
}

text_list options_texts(const options *all, const char *name)
{
    const option *one = options_find(all, name);
    uint32_t count = one ? one->count : 0;
    char **texts = pool_keep(&all->owner->memory, memory_new(count * sizeof *texts));
    for (uint32_t i = 0; i < count; i++)
        texts[i] = (char *)one->items[i].text;
    return (text_list){texts, count, count};
}

char *option_canonical(const option *one)
{
    buffer result = {0};
    for (uint32_t i = 0; i < one->count; i++) {
        const value *item = &one->items[i];
        uint32_t type = one->declared->type;
        uint32_t unit = item->number.unit;
        buffer_print(&result, "%s", i ? ", " : "");
        if (type == TH_OPTION_TEXT || type == TH_OPTION_CHOICE)
            buffer_print(&result, "%s", item->text);
        else if (type == TH_OPTION_BOOL)
            buffer_print(&result, item->integer ? "true" : "false");
        else if (type == TH_OPTION_INTEGER)
            buffer_print(&result, "%" PRId64, item->integer);
        else
            buffer_print(&result, "%s%s", text_real(item->number.amount).text,
                         unit == UNIT_EPOCHS    ? "ep"
                         : unit == UNIT_BATCHES ? "ba"
                         : unit == UNIT_SAMPLES ? "sp"
                                                : "");
    }
    return buffer_take(&result);
}

void options_write(const options *all, buffer *into)
{
    for (size_t i = 0; i < all->count; i++) {
        const option *one = &all->items[i];
        if (!one->text || (one->declared->flags & TH_OPTION_SECRET))
            continue;
        char *shown = settings_shown(one->text, one->entry);
        char *quoted = syntax_quote(shown);
        buffer_print(into, "%s =%s%s\n", one->declared->name, *quoted ? " " : "", quoted);
        free(quoted);
        free(shown);
    }
}
