#include "bytes.h"

#include <inttypes.h>
#include <strings.h>

th_status bytes_resize(byte_buffer *buffer, uint64_t bytes, th_error *error)
{
    if (bytes >= buffer->capacity || !buffer->data) {
        uint64_t capacity = bytes < 2 * buffer->capacity ? 2 * buffer->capacity : bytes + 1;
        uint8_t *data = realloc(buffer->data, capacity);
        if (!data)
            return fail_memory(error);
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->bytes = bytes;
    buffer->data[bytes] = 0;
    return TH_OK;
}

th_status bytes_append(byte_buffer *buffer, const void *data, uint64_t bytes, th_error *error)
{
    TH_TRY(bytes_resize(buffer, buffer->bytes + bytes, error));
    if (bytes > 0)
        memcpy(buffer->data + buffer->bytes - bytes, data, bytes);
    return TH_OK;
}

th_status bytes_assign(byte_buffer *buffer, const void *data, uint64_t bytes, th_error *error)
{
    buffer->bytes = 0;
    return bytes_append(buffer, data, bytes, error);
}

static th_status format_list(char **text, th_error *error, const char *format, va_list arguments)
{
    if (vasprintf(text, format, arguments) >= 0)
        return TH_OK;
    *text = NULL;
    return fail_memory(error);
}

th_status string_format(char **text, th_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    th_status status = format_list(text, error, format, arguments);
    va_end(arguments);
    return status;
}

th_status strings_add(string_list *list, th_error *error, const char *format, ...)
{
    if (list->count == list->capacity) {
        int64_t capacity = 2 * list->capacity + 16;
        char **items = realloc(list->items, capacity * sizeof *items);
        if (!items)
            return fail_memory(error);
        list->items = items;
        list->capacity = capacity;
    }
    va_list arguments;
    va_start(arguments, format);
    th_status status = format_list(&list->items[list->count], error, format, arguments);
    va_end(arguments);
    if (status == TH_OK)
        list->bytes += strlen(list->items[list->count++]);
    return status;
}

void strings_free(string_list *list)
{
    for (int64_t index = 0; index < list->count; index++)
        free(list->items[index]);
    free(list->items);
    *list = (string_list){0};
}

bool string_ends_with(const char *text, const char *suffixes)
{
    size_t length = strlen(text);
    for (const char *suffix = suffixes; *suffix; suffix += *suffix == ';') {
        size_t bytes = strcspn(suffix, ";");
        if (bytes <= length && strncasecmp(text + length - bytes, suffix, bytes) == 0)
            return true;
        suffix += bytes;
    }
    return false;
}

grouped_number grouped(uint64_t number)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    grouped_number result = {{0}};
    for (int from = 0, to = 0; from < count; from++) {
        if (from > 0 && (count - from) % 3 == 0)
            result.text[to++] = ',';
        result.text[to++] = digits[from];
    }
    return result;
}
