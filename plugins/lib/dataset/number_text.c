#include "number_text.h"

#include <math.h>

#define SEPARATORS " \t\r\n,"

enum {
    MOST_DIGITS = 63,
    MOST_NUMBERS = 1 << 25,
};

typedef struct number_reader {
    byte_buffer *values; /* doubles, until the end */
    th_shape shape;      /* as far as the first list at each depth has shown it */
    bool has_reals;
} number_reader;

static th_status read_number(number_reader *reader, json_span word, th_error *error)
{
    char text[MOST_DIGITS + 1] = "", *end;
    size_t bytes = json_span_bytes(word);
    memcpy(text, word.at, smaller(bytes, MOST_DIGITS));
    double number = strtod(text, &end);
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
        number = *text == 't';
    else if (bytes == 0 || (size_t)(end - text) != bytes)
        return th_fail(error, TH_DAMAGED, "holds \"%.40s\", which is not a number", text);
    else
        reader->has_reals |= text[strspn(text, "+-0123456789")] || fabs(number) > 0x1p53;
    if (reader->values->bytes / sizeof number == MOST_NUMBERS)
        return th_fail(error, TH_DAMAGED, "holds more than %s numbers as text; store an array",
                       grouped(MOST_NUMBERS).text);
    return bytes_append(reader->values, &number, sizeof number, error);
}

static th_status fail_ragged(th_error *error)
{
    return th_fail(error, TH_DAMAGED, "holds lists that are empty or differ in length");
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a shape */
static th_status read_json(number_reader *reader, json_span text, uint32_t depth, th_error *error)
{
    th_shape *shape = &reader->shape;
    json_span items, item;
    if (!json_span_open(text, "[]", &items))
        return depth == shape->rank ? read_number(reader, text, error) : fail_ragged(error);
    if (depth == TH_MAX_RANK - 1)
        return th_fail(error, TH_DAMAGED, "holds lists that are more than %u deep", depth);
    if (reader->values->bytes == 0)
        shape->rank = depth + 1;
    int64_t count = 0;
    for (; json_span_cut(&items, &item); count++)
        TH_TRY(read_json(reader, item, depth + 1, error));
    if (count == 0 || (shape->dims[depth] && shape->dims[depth] != count))
        return fail_ragged(error);
    shape->dims[depth] = count;
    return TH_OK;
}

static bool is_separator(char letter)
{
    return letter && strchr(SEPARATORS, letter);
}

static th_status read_words(number_reader *reader, json_span text, th_error *error)
{
    int64_t count = 0;
    do {
        json_span word = {text.at, text.at};
        while (word.end < text.end && !is_separator(*word.end))
            word.end++;
        TH_TRY(read_number(reader, word, error));
        count++;
        text = json_span_trim((json_span){word.end, text.end});
        if (text.at < text.end && *text.at == ',')
            text = json_span_trim((json_span){text.at + 1, text.end});
    } while (text.at < text.end);
    if (count > 1)
        reader->shape = (th_shape){0, 1, {count}};
    return TH_OK;
}

th_status number_text_read(json_span text, bool may_be_whole, byte_buffer *memory, th_array *array,
                           th_error *error)
{
    number_reader reader = {.values = memory, .has_reals = !may_be_whole};
    text = json_span_trim(text);
    TH_TRY(bytes_resize(memory, 0, error));
    TH_TRY(text.at < text.end && *text.at == '[' ? read_json(&reader, text, 0, error)
                                                 : read_words(&reader, text, error));
    for (uint64_t index = 0; index < memory->bytes / sizeof(double); index++) {
        double number;
        memcpy(&number, memory->data + index * sizeof number, sizeof number);
        if (reader.has_reals)
            memcpy(memory->data + index * sizeof(float), &(float){(float)number}, sizeof(float));
        else
            memcpy(memory->data + index * sizeof number, &(int64_t){(int64_t)number},
                   sizeof number);
    }
    *array = (th_array){.shape = reader.shape, .data = memory->data};
    array->shape.type = reader.has_reals ? TH_FLOAT32 : TH_INT64;
    return TH_OK;
}
