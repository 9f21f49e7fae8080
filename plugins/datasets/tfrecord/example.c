#include "example.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_LENGTH = 2,
    WIRE_FIXED32 = 5,
};

/* The numbers of the messages' fields. */
enum {
    EXAMPLE_FEATURES = 1,
    FEATURES_ENTRY = 1,
    ENTRY_NAME = 1,
    ENTRY_FEATURE = 2,
    FEATURE_BYTES = 1,
    FEATURE_FLOATS = 2,
    FEATURE_INTEGERS = 3,
    LIST_VALUE = 1,
};

typedef struct span {
    const uint8_t *at;
    const uint8_t *end;
} span;

typedef struct wire_field {
    uint64_t number;
    uint32_t type;
    span value;
} wire_field;

static uint64_t span_bytes(span piece)
{
    return piece.end - piece.at;
}

static th_status fail_message(const sample *record, th_error *error)
{
    th_error_set(error, "is not a tf.train.Example");
    return sample_place_error(record, NULL, TH_DAMAGED, error);
}

/* Takes the first field off the message. */
static th_status next_field(const sample *record, span *message, wire_field *field, th_error *error)
{
    uint64_t tag, bytes = 0;
    *field = (wire_field){0};
    if (!varint_read(&message->at, message->end, &tag) || tag >> 3 == 0)
        return fail_message(record, error);
    *field = (wire_field){tag >> 3, tag & 7, {message->at, message->at}};
    if (field->type == WIRE_FIXED32 || field->type == WIRE_FIXED64)
        bytes = field->type == WIRE_FIXED32 ? 4 : 8;
    else if ((field->type != WIRE_VARINT && field->type != WIRE_LENGTH) ||
             !varint_read(&message->at, message->end, &bytes))
        return fail_message(record, error);
    if (field->type != WIRE_VARINT) {
        if (bytes > span_bytes(*message))
            return fail_message(record, error);
        field->value.at = message->at;
        message->at += bytes;
    }
    field->value.end = message->at;
    return TH_OK;
}

/* `values` are packed, or a single one, which looks the same. */
static th_status add_numbers(const sample *record, span values, bool are_floats, byte_buffer *into,
                             th_error *error)
{
    if (are_floats)
        return span_bytes(values) % sizeof(float)
                   ? fail_message(record, error)
                   : bytes_append(into, values.at, span_bytes(values), error);
    for (uint64_t number; values.at < values.end;) {
        if (!varint_read(&values.at, values.end, &number))
            return fail_message(record, error);
        uint64_t bytes = into->bytes + sizeof number, limit = record->rules->most_bytes;
        if (bytes > limit)
            return sample_place_error(record, NULL, sample_fail_size(bytes, limit, error), error);
        TH_TRY(bytes_append(into, &number, sizeof number, error));
    }
    return TH_OK;
}

/* Makes the field a text with a line for each of the list's strings. */
static th_status join_lines(const sample *record, span list, sample_field *one, th_error *error)
{
    one->stored.bytes = 0;
    for (wire_field item; list.at < list.end;) {
        TH_TRY(next_field(record, &list, &item, error));
        if (item.number != LIST_VALUE)
            continue;
        TH_TRY(bytes_append(&one->stored, item.value.at, span_bytes(item.value), error));
        TH_TRY(bytes_append(&one->stored, "\n", 1, error));
    }
    sample_set_bytes(one, one->stored.data, one->stored.bytes);
    return TH_OK;
}

static th_status read_list(const sample *record, const wire_field *list, sample_field *one,
                           th_error *error)
{
    bool are_floats = list->number == FEATURE_FLOATS;
    span rest = list->value, last = rest;
    int64_t items = 0;
    bool may_be_names = list->number == FEATURE_BYTES && record->rules->kind == TH_TARGET_LABELS;
    TH_TRY(bytes_resize(&one->converted, 0, error));
    for (wire_field item; rest.at < rest.end;) {
        TH_TRY(next_field(record, &rest, &item, error));
        if (item.number != LIST_VALUE)
            continue;
        last = items++ ? list->value : item.value;
        if (list->number != FEATURE_BYTES)
            TH_TRY(add_numbers(record, item.value, are_floats, &one->converted, error));
    }
    int64_t count = (int64_t)one->converted.bytes / (are_floats ? 4 : 8);
    if (may_be_names && items > 1)
        return join_lines(record, list->value, one, error);
    if (count > 0)
        one->field.array = (th_array){{are_floats ? TH_FLOAT32 : TH_INT64, 1, {count}},
                                      .data = one->converted.data};
    else
        sample_set_bytes(one, last.at, list->number == FEATURE_BYTES ? span_bytes(last) : 0);
    return TH_OK;
}

static th_status read_entry(span entry, sample *record, th_error *error)
{
    span name = {entry.at, entry.at}, feature = name;
    wire_field field;
    while (entry.at < entry.end) {
        TH_TRY(next_field(record, &entry, &field, error));
        if (field.type == WIRE_LENGTH && field.number <= ENTRY_FEATURE)
            *(field.number == ENTRY_NAME ? &name : &feature) = field.value;
    }
    sample_field *one;
    TH_TRY(sample_add(record, (const char *)name.at, span_bytes(name), &one, error));
    while (feature.at < feature.end) {
        TH_TRY(next_field(record, &feature, &field, error));
        if (field.type == WIRE_LENGTH && field.number <= FEATURE_INTEGERS)
            TH_TRY(read_list(record, &field, one, error));
    }
    return TH_OK;
}

/* Reads each field `number` of the message, itself a message. */
static th_status read_each(span message, uint64_t number,
                           th_status (*read)(span, sample *, th_error *), sample *record,
                           th_error *error)
{
    for (wire_field field; message.at < message.end;) {
        TH_TRY(next_field(record, &message, &field, error));
        if (field.number == number && field.type == WIRE_LENGTH)
            TH_TRY(read(field.value, record, error));
    }
    return TH_OK;
}

static th_status read_features(span features, sample *record, th_error *error)
{
    return read_each(features, FEATURES_ENTRY, read_entry, record, error);
}

th_status example_read(const uint8_t *data, uint64_t bytes, sample *record, th_error *error)
{
    return read_each((span){data, data + bytes}, EXAMPLE_FEATURES, read_features, record, error);
}
