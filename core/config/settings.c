#include "config/settings.h"

#include "base/json.h"
#include "base/message.h"
#include "base/secret.h"
#include "config/syntax.h"

#include <limits.h>

#define MOST_PROBLEMS 50

static void forget_problems(settings *all)
{
    while (all->problems.count)
        free(all->problems.items[--all->problems.count].text);
}

void settings_free(settings *all)
{
    forget_problems(all);
    free(all->problems.items);
    free(all->entries.items);
    pool_free(&all->memory);
    *all = (settings){0};
}

static entry *find(const settings *all, const char *section, const char *key)
{
    for (size_t i = 0; i < all->entries.count; i++) {
        entry *each = all->entries.items[i];
        if (text_equal(each->section, section) &&
            (!key || (each->key && text_equal(each->key, key))))
            return each;
    }
    return NULL;
}

const entry *settings_find(const settings *all, const char *section, const char *key)
{
    return find(all, section, key);
}

const char *settings_value(const settings *all, const char *section, const char *key)
{
    const entry *found = find(all, section, key);
    return found && found->value && *found->value ? found->value : NULL;
}

static const char *keep(settings *all, const char *text)
{
    return text ? pool_keep(&all->memory, text_copy(text)) : NULL;
}

entry *settings_put(settings *all, const char *section, const char *key, const char *value,
                    origin where)
{
    entry *place = find(all, section, key);
    if (place && !key)
        return place;
    if (!place)
        place = *list_add(&all->entries) = pool_keep(&all->memory, memory_new(sizeof *place));
    *place = (entry){keep(all, section),
                     keep(all, key),
                     keep(all, value),
                     {keep(all, where.source), where.line},
                     NULL};
    return place;
}

/* A name holds a line break only where it comes from a file's name, and no INI file can hold one.
 */
static bool is_control_but_tab(uint32_t code)
{
    return (code < ' ' && code != '\t') || code == 0x7F;
}

const char *settings_implied(const settings *all, const char *section, const char *key)
{
    if (!all->implied || !section)
        return NULL;
    char *name = text_format("%s.%s", section, key);
    const char *text = json_member_text(all->implied, name);
    free(name);
    return text;
}

char *settings_shown(const char *value, const entry *from)
{
    char *redacted = secret_redact(value);
    const char *written = from ? from->written : NULL;
    /* A logger hands its settings to other programs, so nobody here knows which are credentials. */
    char *text = written && !text_equal(redacted, value)           ? secret_redact_value(written)
                 : written && text_after(from->section, "logger.") ? secret_redact(written)
                                                                   : syntax_escape(redacted);
    char *shown = printable_escape(text, is_control_but_tab);
    free(text);
    free(redacted);
    return shown;
}

phrase origin_text(origin where)
{
    phrase result;
    snprintf(result.text, sizeof result.text, where.line ? "%s:%d" : "%s",
             text_excerpt(where.source ? where.source : "settings").text, where.line);
    return result;
}

void settings_problem(settings *all, origin where, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *cause = printable_format_list(format, arguments);
    va_end(arguments);
    problem fresh = {where.line ? where.line : INT_MAX,
                     text_format("%s: %s", origin_text(where).text, cause)};
    free(cause);

    bool wanted = all->problems.count < MOST_PROBLEMS;
    for (size_t i = 0; i < all->problems.count; i++) /* [eval] inherits [train]'s mistakes too */
        wanted &= !text_equal(all->problems.items[i].text, fresh.text);
    if (!wanted) {
        free(fresh.text);
        return;
    }
    problem *place = list_add(&all->problems);
    for (; place > all->problems.items && place[-1].line > fresh.line; place--)
        place[0] = place[-1];
    *place = fresh;
}

th_status settings_report(settings *all, th_error *error)
{
    size_t count = all->problems.count;
    if (count == 0)
        return TH_OK;
    for (size_t i = 0; i + 1 < count; i++)
        message_error("%s", all->problems.items[i].text);
    th_error_set(error, count == MOST_PROBLEMS ? "%s\n(there may be more)" : "%s",
                 all->problems.items[count - 1].text);
    forget_problems(all);
    return TH_INVALID;
}
