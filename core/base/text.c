#include "base/text.h"

#include "base/secret.h"

#include <ctype.h>
#include <inttypes.h>

void buffer_add(buffer *into, const void *data, size_t bytes)
{
    if (!into->data || into->bytes + bytes >= into->capacity) {
        into->capacity = MAX(64, 2 * (into->bytes + bytes));
        into->data = memory_resize(into->data, into->capacity);
    }
    if (bytes)
        memcpy(into->data + into->bytes, data, bytes);
    into->bytes += bytes;
    into->data[into->bytes] = 0;
}

void buffer_print(buffer *into, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    buffer_add(into, text, strlen(text));
    free(text);
}

void buffer_join(buffer *into, const char *separator, const char *item)
{
    buffer_print(into, "%s%s", into->bytes ? separator : "", item);
}

char *buffer_take(buffer *from)
{
    char *text = from->data ? from->data : text_copy("");
    *from = (buffer){0};
    return text;
}

char *text_copy(const char *text)
{
    return text_slice(text, strlen(text));
}

char *text_slice(const char *text, size_t bytes)
{
    return memcpy(memory_new(bytes + 1), text, bytes);
}

char *text_format_list(const char *format, va_list arguments)
{
    char *text;
    return vasprintf(&text, format, arguments) < 0 ? text_copy("(out of memory)") : text;
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    return text;
}

char *text_trim(char *text)
{
    size_t start = 0;
    size_t end = strlen(text);
    while (start < end && isspace((unsigned char)text[start]))
        start++;
    while (end > start && isspace((unsigned char)text[end - 1]))
        end--;
    memmove(text, text + start, end - start);
    text[end - start] = 0;
    return text;
}

char *text_lower(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t bytes = strlen(prefix);
    return strncmp(text, prefix, bytes) == 0 ? text + bytes : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t bytes = strlen(text);
    return bytes >= strlen(suffix) && text_equal(text + bytes - strlen(suffix), suffix);
}

size_t text_character(const char *text, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)text;
    *code = at[0];
    if (at[0] < 0x80)
        return 1;
    size_t bytes = at[0] >= 0xF8   ? 0
                   : at[0] >= 0xF0 ? 4
                   : at[0] >= 0xE0 ? 3
                   : at[0] >= 0xC0 ? 2
                                   : 0;
    *code &= 0x7FU >> bytes;
    for (size_t i = 1; i < bytes; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3FU);
    }
    bool surrogate = *code >= 0xD800 && *code < 0xE000;
    return *code < lowest[bytes] || *code > 0x10FFFF || surrogate ? 0 : bytes;
}

size_t text_character_bytes(const char *text)
{
    uint32_t ignored;
    return text_character(text, &ignored);
}

bool text_is_utf8(const char *text)
{
    for (size_t bytes; *text; text += bytes)
        if (!(bytes = text_character_bytes(text)))
            return false;
    return true;
}

bool text_list_has(const text_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i], text))
            return true;
    return false;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void text_list_sort(text_list *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_texts);
}

void text_list_free(text_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (text_list){0};
}

#define LONGEST_WORD 63

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LONGEST_WORD);
    size_t columns = strnlen(b, LONGEST_WORD);
    uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j) {
                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1U;
                best = MIN(best, cost[i - 1][j - 1] + (size_t)(a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    return cost[rows][columns];
}

void speller_consider(speller *spelling, const char *candidate)
{
    size_t distance = edit_distance(spelling->wrong, candidate);
    size_t shorter = MIN(strlen(spelling->wrong), strlen(candidate));
    bool part =
        shorter >= 3 && (strstr(candidate, spelling->wrong) || strstr(spelling->wrong, candidate));
    bool near = part || distance <= MAX(1, (shorter + 1) / 3);
    if (near && (!spelling->nearest || distance < spelling->distance)) {
        spelling->nearest = candidate;
        spelling->distance = distance;
    }
}

phrase speller_hint(const speller *spelling)
{
    phrase hint = {""};
    if (spelling->nearest)
        snprintf(hint.text, sizeof hint.text, "; did you mean \"%s\"?", spelling->nearest);
    return hint;
}

phrase text_bytes(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    while (amount >= 1024) {
        amount /= 1024;
        unit++;
    }
    phrase result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    return result;
}

phrase text_number(int64_t number)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRId64, number);
    phrase result = {""};
    for (int from = 0, to = 0; from < count; from++) {
        if (from > (number < 0) && (count - from) % 3 == 0)
            result.text[to++] = ',';
        result.text[to++] = digits[from];
    }
    return result;
}

phrase text_real(double value)
{
    phrase result;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(result.text, sizeof result.text, "%.*g", digits, value);
        if (strtod(result.text, NULL) == value)
            break;
    }
    return result;
}

phrase text_excerpt(const char *text)
{
    char *whole = secret_redact(text); /* once it is cut, a secret can no longer be told */
    int bytes = (int)strnlen(whole, 120);
    for (int back = 0; back < 3 && (whole[bytes] & 0xC0) == 0x80; back++)
        bytes--;
    phrase result;
    snprintf(result.text, sizeof result.text, "%.*s%s", bytes, whole, whole[bytes] ? "..." : "");
    free(whole);
    return result;
}
