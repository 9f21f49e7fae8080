#include "braces.h"

#include <ctype.h>
#include <inttypes.h>

#include "shard_list.h"

enum {
    MOST_GROUPS = 64, /* which bounds the recursion */
    MOST_DIGITS = 18,
};

typedef struct expansion {
    const char *pattern;
    int64_t limit;
    string_list *into;
} expansion;

typedef struct range {
    int64_t first;
    int64_t last;
    int64_t step;
    int width; /* of the numbers; -1 for letters */
} range;

/* The first of `marks` from `at` on that is neither escaped nor in a group, or the text's end. */
static const char *find_mark(const char *at, const char *marks)
{
    for (int depth = 0; *at && !(depth == 0 && strchr(marks, *at)); at++) {
        if (*at == '\\' && at[1])
            at++;
        else
            depth += (*at == '{') - (*at == '}');
    }
    return at;
}

/* Widens `*width` to the bound's length, and notes a leading zero. */
static bool read_bound(const char **at, int64_t *number, int *width, bool *padded)
{
    const char *digits = *at + (**at == '-');
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > MOST_DIGITS)
        return false;
    *number = strtoll(*at, NULL, 10);
    *padded |= count > 1 && *digits == '0';
    if (digits + count - *at > *width)
        *width = (int)(digits + count - *at);
    *at = digits + count;
    return true;
}

static bool skip_dots(const char **at)
{
    bool found = strncmp(*at, "..", 2) == 0;
    *at += found ? 2 : 0;
    return found;
}

/* `at` follows the opening brace. */
static bool read_range(const char *at, range *found)
{
    *found = (range){.step = 1};
    bool padded = false;
    if (isalpha((uint8_t)at[0]) && strncmp(at + 1, "..", 2) == 0 && isalpha((uint8_t)at[3])) {
        *found = (range){at[0], at[3], 1, -1};
        at += 4;
    } else if (read_bound(&at, &found->first, &found->width, &padded) && skip_dots(&at) &&
               read_bound(&at, &found->last, &found->width, &padded)) {
        found->width = padded ? found->width : 0;
    } else {
        return false;
    }
    if (skip_dots(&at) && !read_bound(&at, &found->step, &(int){0}, &padded))
        return false;
    found->step = found->step == 0 ? 1 : llabs(found->step);
    return *at == '}';
}

static th_status add_literal(const expansion *job, const char *text, th_error *error)
{
    if (job->into->count >= job->limit)
        return th_fail(error, TH_INVALID, "%.200s: stands for more than %s names", job->pattern,
                       grouped(job->limit).text);
    if (job->into->bytes > MOST_NAME_BYTES)
        return th_fail(error, TH_INVALID, "%.200s: stands for names of more than %s bytes in all",
                       job->pattern, grouped(MOST_NAME_BYTES).text);
    TH_TRY(strings_add(job->into, error, "%s", text));
    char *to = job->into->items[job->into->count - 1];
    for (; *text; text++) {
        text += *text == '\\' && text[1];
        *to++ = *text;
    }
    *to = 0;
    return TH_OK;
}

static th_status expand(const expansion *job, const char *text, size_t done, th_error *error);

/* Goes on with `item` in the place of the group from `open` to `close`. */
static th_status expand_with(const expansion *job, const char *text, const char *open,
                             const char *close, const char *item, size_t bytes, th_error *error)
{
    char *replaced;
    TH_TRY(string_format(&replaced, error, "%.*s%.*s%s", (int)(open - text), text, (int)bytes, item,
                         close + 1));
    th_status status = expand(job, replaced, open - text, error);
    free(replaced);
    return status;
}

static th_status expand_range(const expansion *job, const char *text, const char *open,
                              const char *close, const range *span, th_error *error)
{
    int64_t step = span->first <= span->last ? span->step : -span->step;
    for (int64_t index = 0; index <= (span->last - span->first) / step; index++) {
        int64_t value = span->first + index * step;
        char item[MOST_DIGITS + 4] = {(char)value};
        if (span->width >= 0)
            snprintf(item, sizeof item, "%0*" PRId64, span->width, value);
        else if (!isalpha((int)value))
            continue;
        TH_TRY(expand_with(job, text, open, close, item, strlen(item), error));
    }
    return TH_OK;
}

/* The first `done` bytes of `text` hold no group that expands. */
static th_status expand(const expansion *job, const char *text, size_t done, th_error *error)
{
    for (const char *open = text + done; *open; open++) {
        if (*open == '\\' && open[1]) {
            open++;
            continue;
        }
        if (*open != '{')
            continue;
        const char *close = find_mark(open + 1, "}");
        range span;
        if (read_range(open + 1, &span))
            return expand_range(job, text, open, close, &span, error);
        if (!*close || find_mark(open + 1, ",}") == close)
            continue;
        for (const char *end = open; end != close;) {
            const char *item = end + 1;
            end = find_mark(item, ",}");
            TH_TRY(expand_with(job, text, open, close, item, end - item, error));
        }
        return TH_OK;
    }
    return add_literal(job, text, error);
}

th_status braces_expand(const char *pattern, int64_t limit, string_list *into, th_error *error)
{
    int depth = 0, groups = 0;
    for (const char *at = pattern; *at && depth >= 0; at++) {
        groups += *at == '{';
        depth += (*at == '{') - (*at == '}');
        at += *at == '\\' && at[1];
    }
    if (depth != 0)
        return th_fail(error, TH_INVALID,
                       "%.200s: its braces are unbalanced; write \\{ or \\} for a literal one",
                       pattern);
    if (groups > MOST_GROUPS)
        return th_fail(error, TH_INVALID, "%.200s: has more than %d groups", pattern, MOST_GROUPS);
    return expand(&(expansion){pattern, limit, into}, pattern, 0, error);
}
