#include "number_cell.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "table/json_cell.h"

enum {
    MOST_BYTES = 127
};

json_span cell_text(const table_cell *cell)
{
    return json_span_trim((json_span){cell->data, (const char *)cell->data + cell->count});
}

/* Moves past the first of the NULL-ended `words` that is next. */
static bool take(const char **at, const char *const *words)
{
    while (*words && strncmp(*at, *words, strlen(*words)) != 0)
        words++;
    *at += *words ? strlen(*words) : 0;
    return *words != NULL;
}

static size_t copy_digits(const char **at, char **to)
{
    size_t count = strspn(*at, "0123456789");
    *to = mempcpy(*to, *at, count);
    *at += count;
    return count;
}

/* Moves past the spaces, and the sign of a currency, that may stand beside the digits. */
static void skip_currency(const char **at)
{
    static const char *const signs[] = {" ",      "\u00A0", "\u202F", "$",
                                        "\u20AC", "\u00A3", "\u00A5", NULL};
    while (take(at, signs))
        continue;
}

/* An accountant's negative number stands in brackets. */
static bool read_with_mark(const char *at, char mark, double *number)
{
    static const char *const minuses[] = {"-", "\u2212", "(", NULL};
    const char *const separators[] = {
        mark == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "\u2019", NULL};
    char plain[MOST_BYTES + 1], *to = plain, *end;
    skip_currency(&at);
    const char *ending = *at == '(' ? ")" : "";
    if (take(&at, minuses))
        *to++ = '-';
    else
        at += *at == '+';
    skip_currency(&at);
    bool may_group = *at != '0';
    size_t digits = copy_digits(&at, &to);
    for (const char *next = at; may_group && digits >= 1 && digits <= 3 &&
                                take(&next, separators) && isdigit((uint8_t)*next);
         at = next)
        if (copy_digits(&next, &to) != 3)
            return false;
    if (*at == mark) {
        *to++ = '.';
        at++;
        digits += copy_digits(&at, &to);
    }
    if (*at == 'e' || *at == 'E') {
        *to++ = *at++;
        if (*at == '-' || *at == '+')
            *to++ = *at++;
        copy_digits(&at, &to);
    }
    *to = 0;
    *number = strtod(plain, &end);
    skip_currency(&at);
    *number /= *at == '%' ? 100 : 1;
    return digits > 0 && !*end && strcmp(at + (*at == '%'), ending) == 0;
}

static void note(sighting *first, const char *text, int64_t line)
{
    if (*first->text)
        return;
    snprintf(first->text, sizeof first->text, "%.40s", text);
    first->line = line;
}

static bool read_number(const char *text, decimal_marks *marks, int64_t line, double *number)
{
    if (marks->known || !strpbrk(text, ".,"))
        return read_with_mark(text, marks->known == ',' ? ',' : '.', number);
    double other = 0;
    bool has_point = read_with_mark(text, '.', number),
         has_comma = read_with_mark(text, ',', &other);
    if (has_point || has_comma)
        note(!has_comma ? &marks->point : !has_point ? &marks->comma : &marks->vague, text, line);
    *number = has_point ? *number : other;
    return has_point || has_comma;
}

static bool is_among(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

th_status number_cell_parse(table_cell *cell, decimal_marks *marks, int64_t line,
                            byte_buffer *memory, th_error *error)
{
    static const char *const gaps[] = {"", "NA", "N/A", "#N/A", "NaN", "null", "None", "?", NULL};
    static const char *const truths[] = {"true", "false", NULL};
    const json_span whole = cell_text(cell);
    size_t bytes = json_span_bytes(whole);
    if (bytes > 0 && *whole.at == '[')
        return json_cell_parse(whole, memory, cell, error);
    char text[MOST_BYTES + 1] = "";
    memcpy(text, whole.at, smaller(bytes, MOST_BYTES));
    double number = tolower((uint8_t)*text) == 't';
    if (!isdigit((uint8_t)*text) && is_among(text, gaps)) {
        cell->kind = CELL_NULL;
        return TH_OK;
    }
    if (strlen(text) != bytes || (!(isalpha((uint8_t)*text) && is_among(text, truths)) &&
                                  !read_number(text, marks, line, &number)))
        return th_fail(error, TH_DAMAGED, "holds \"%.60s\", which is not a number%s", text,
                       !marks->known || !strpbrk(text, ".,") ? ""
                       : marks->known == '.'                 ? " with a decimal point"
                                                             : " with a decimal comma");
    bool is_whole = !strpbrk(text, ".,%") && number == floor(number) && fabs(number) <= 0x1p53;
    *cell = (table_cell){is_whole ? CELL_INTEGER : CELL_REAL,
                         .integer = is_whole ? (int64_t)number : 0, .real = number};
    return TH_OK;
}

th_status decimal_marks_settle(decimal_marks *marks, char delimiter, th_error *error)
{
    const sighting *point = &marks->point, *comma = &marks->comma, *vague = &marks->vague;
    if (*point->text && *comma->text)
        return th_fail(error, TH_DAMAGED,
                       "line %s has a decimal point (%s), but line %s a decimal comma (%s); write "
                       "all numbers one way",
                       grouped(point->line).text, point->text, grouped(comma->line).text,
                       comma->text);
    /* Where the delimiter is no comma, the comma may well be the decimal mark. */
    bool is_usual = !strchr(vague->text, ',') && delimiter != ';' && delimiter != '\t';
    if (*vague->text && !*point->text && !*comma->text && !is_usual)
        return th_fail(error, TH_INVALID,
                       "line %s: %s may be a fraction or may count thousands, and no other number "
                       "tells which; set `decimal` to `point` or `comma`",
                       grouped(vague->line).text, vague->text);
    if (!marks->known)
        marks->known = *comma->text ? ',' : '.';
    return TH_OK;
}
