#include "config/syntax.h"

#include "base/secret.h"

#include <ctype.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const struct quote {
    const char *open;
    const char *close;
} quotes[] = {{"\"", "\""}, {"'", "'"}, {"\u201C", "\u201D"}, {"\u2018", "\u2019"}};

/* The quote that opens at `at` and closes later, or NULL; `*end` follows its closing mark. */
static const struct quote *find_quote(const char *at, const char **end)
{
    for (size_t i = 0; i < TH_COUNT(quotes); i++) {
        const char *inside = text_after(at, quotes[i].open);
        const char *close = inside ? strstr(inside, quotes[i].close) : NULL;
        if (close) {
            *end = close + strlen(quotes[i].close);
            return &quotes[i];
        }
    }
    return NULL;
}

/* Past one character, or a whole quotation. An apostrophe inside a word opens none. */
static const char *step(const char *text, const char *at)
{
    const char *end;
    return (at == text || strchr(" \t=:,[(", at[-1])) && find_quote(at, &end) ? end : at + 1;
}

void syntax_cut_comment(char *line)
{
    const char *at = line;
    while (*at && !(strchr(";#", *at) && (at == line || isspace((unsigned char)at[-1]))))
        at = step(line, at);
    line[at - line] = 0;
    text_trim(line);
}

const char *syntax_find_invisible(const char *line)
{
    static const char *const invisible[][2] = {{"\u00A0", "a no-break space (U+00A0)"},
                                               {"\u200B", "a zero-width space (U+200B)"},
                                               {"\uFEFF", "a stray byte order mark (U+FEFF)"}};
    static const char borders[] = " \t=:,;#[]()";
    for (const char *at = line; *at; at = step(line, at))
        for (size_t i = 0; i < TH_COUNT(invisible); i++) {
            const char *after = text_after(at, invisible[i][0]);
            if (after && (at == line || strchr(borders, at[-1]) || strchr(borders, *after)))
                return invisible[i][1];
        }
    return NULL;
}

char *syntax_unquote(char *text)
{
    const char *end;
    const struct quote *quote = find_quote(text_trim(text), &end);
    if (quote && !*end) {
        size_t bytes = (size_t)(end - text) - strlen(quote->open) - strlen(quote->close);
        memmove(text, text + strlen(quote->open), bytes);
        text[bytes] = 0;
    }
    return text;
}

/* The '}' that closes a '{' just before `text`, or NULL. */
static const char *closing_brace(const char *text)
{
    for (int depth = 1; *text; text++) {
        depth += (*text == '{') - (*text == '}');
        if (depth == 0)
            return text;
    }
    return NULL;
}

/* `*at` follows "${". It moves on to the closing brace, or into the default where that is used. */
static th_status expand_variable(const char **at, const char **close, bool by_name, buffer *into,
                                 th_error *error)
{
    size_t bytes = strspn(*at, NAME_LETTERS);
    const char *fallback = text_after(*at + bytes, ":-");
    *close = closing_brace(*at);
    if (!*close || !bytes || (!fallback && *at + bytes != *close))
        return th_fail(error, TH_INVALID,
                       "write ${NAME} or ${NAME:-default}, or $${ for a literal ${");
    char *name = text_slice(*at, bytes);
    const char *value = getenv(name);
    th_status status = TH_OK;
    *at = *close;
    if (value)
        secret_add_variable(name, value);
    if (fallback && (!value || !*value))
        *at = fallback;
    else if (value && by_name)
        buffer_print(into, "${%s}", name);
    else if (value)
        buffer_add(into, value, strlen(value));
    else
        status = th_fail(error, TH_INVALID,
                         "the environment variable %s is not set; set it, or write ${%s:-default}",
                         name, name);
    free(name);
    return status;
}

static th_status expand(const char *text, bool by_name, buffer *into, th_error *error)
{
    const char *closers[16]; /* of the variables that the text is inside */
    size_t depth = 0;
    buffer_add(into, "", 0);
    while (*text && into->bytes <= MIB) {
        if (depth && text == closers[depth - 1]) {
            depth--;
            text++;
        } else if (text_after(text, "$${")) {
            buffer_print(into, by_name ? "$${" : "${");
            text += 3;
        } else if (!text_after(text, "${")) {
            buffer_add(into, text++, 1);
        } else if (depth == TH_COUNT(closers)) {
            return th_fail(error, TH_INVALID, "its defaults are nested too deeply");
        } else {
            text += 2;
            TH_TRY(expand_variable(&text, &closers[depth++], by_name, into, error));
        }
    }
    return TH_OK;
}

th_status syntax_expand(const char *text, buffer *into, th_error *error)
{
    return expand(text, false, into, error);
}

char *syntax_keep_variables(const char *text)
{
    buffer kept = {0};
    th_error ignored;
    expand(text, true, &kept, &ignored);
    return buffer_take(&kept);
}

static int depth_change(char letter)
{
    return (letter == '(' || letter == '[' || letter == '{') -
           (letter == ')' || letter == ']' || letter == '}');
}

bool syntax_is_enclosed(const char *text)
{
    if (*text != '[' && *text != '(')
        return false;
    const char *at = text + 1;
    for (int depth = 1; *at; at = step(text, at))
        if ((depth += depth_change(*at)) == 0)
            return !at[1];
    return false;
}

th_status syntax_split(const char *text, text_list *items, th_error *error)
{
    const char *end = strchr(text, 0);
    if (syntax_is_enclosed(text))
        text++, end--;
    const char *start = text;
    int depth = 0;
    for (const char *at = text; at <= end && depth >= 0; at = at < end ? step(text, at) : at + 1) {
        if (at < end && (*at != ',' || depth > 0)) {
            depth += depth_change(*at);
            continue;
        }
        char *item = syntax_unquote(text_slice(start, (size_t)(at - start)));
        start = at + 1;
        if (*item) {
            *list_add(items) = item;
            continue;
        }
        free(item);
        if (at < end)
            return th_fail(error, TH_INVALID, "an item before a comma is empty");
    }
    return depth == 0 ? TH_OK : th_fail(error, TH_INVALID, "its brackets do not match");
}

char *syntax_escape(const char *value)
{
    buffer escaped = {0};
    for (const char *at = value; *at; at++) {
        if (text_after(at, "${"))
            buffer_add(&escaped, "$", 1);
        buffer_add(&escaped, at, 1);
    }
    return buffer_take(&escaped);
}

char *syntax_quote(const char *value)
{
    char *read_back = text_copy(value);
    syntax_cut_comment(read_back);
    bool plain = text_equal(syntax_unquote(read_back), value) && !text_ends_with(value, ",") &&
                 !syntax_find_invisible(value);
    free(read_back);
    if (plain)
        return text_copy(value);
    const struct quote *quote = quotes;
    while (quote + 1 < quotes + TH_COUNT(quotes) && strstr(value, quote->close))
        quote++;
    return text_format("%s%s%s", quote->open, value, quote->close);
}
