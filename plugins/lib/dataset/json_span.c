#include "json_span.h"

enum {
    ESCAPE_BYTES = 6 /* \u0041 */
};

static bool is_space(char letter)
{
    return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
}

json_span json_span_trim(json_span text)
{
    while (text.at < text.end && is_space(*text.at))
        text.at++;
    while (text.at < text.end && is_space(text.end[-1]))
        text.end--;
    return text;
}

bool json_span_open(json_span text, const char *brackets, json_span *items)
{
    text = json_span_trim(text);
    if (json_span_bytes(text) < 2 || *text.at != brackets[0] || text.end[-1] != brackets[1])
        return false;
    *items = json_span_trim((json_span){text.at + 1, text.end - 1});
    return true;
}

bool json_span_cut(json_span *items, json_span *item)
{
    const char *at = items->at;
    if (at == items->end)
        return false;
    bool in_text = false;
    for (int64_t depth = 0; at < items->end; at++) {
        if (*at == '"')
            in_text = !in_text;
        else if (in_text)
            at += *at == '\\' && at + 1 < items->end;
        else if (depth == 0 && (*at == ',' || *at == ':'))
            break;
        else
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    }
    *item = json_span_trim((json_span){items->at, at});
    items->at = at + (at < items->end);
    return true;
}

static bool is_name(json_span key, const char *name, size_t bytes)
{
    size_t written = json_span_bytes(key);
    if (written < bytes + 2 || written > ESCAPE_BYTES * bytes + 2)
        return false;
    if (!memchr(key.at, '\\', written))
        return written == bytes + 2 && memcmp(key.at + 1, name, bytes) == 0;
    json_t *text = json_loadb(key.at, written, JSON_DECODE_ANY, NULL);
    bool same = json_is_string(text) && json_string_length(text) == bytes &&
                memcmp(json_string_value(text), name, bytes) == 0;
    json_decref(text);
    return same;
}

bool json_span_find(json_span object, const char *name, size_t bytes, json_span *value)
{
    json_span members, key, member;
    bool found = false;
    if (!json_span_open(object, "{}", &members))
        return false;
    while (json_span_cut(&members, &key) && json_span_cut(&members, &member))
        if (is_name(key, name, bytes)) {
            *value = member;
            found = true;
        }
    return found;
}
