#include "base/json.h"

#include "base/secret.h"

json_t *json_number_or_null(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

/* Stored runs are compared with what this leaves. */
static bool is_control_but_newline(uint32_t code)
{
    return code < 0xA0 && code != '\n' && printable_steers(code);
}

json_t *json_printable(const char *text)
{
    if (!text)
        return json_null();
    char *redacted = secret_redact(text);
    char *printable = printable_escape(redacted, is_control_but_newline);
    json_t *string = json_string(printable);
    free(printable);
    free(redacted);
    return string;
}

json_t *json_name(const char *text)
{
    return text && text_is_utf8(text) ? json_string(text) : json_printable(text);
}

const char *json_member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

double json_member_number(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_number(member) ? json_number_value(member) : NAN;
}

size_t json_count_values(const char *text, size_t bytes)
{
    size_t count = 1;
    bool quoted = false;
    for (size_t i = 0; i < bytes; i++)
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return count;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

text_list json_parse_texts(const char *text, pool *owner)
{
    const char *end = strchr(text, 0), *at = skip_blanks(text);
    char *next = pool_keep(owner, memory_new((size_t)(end - text))); /* no item grows */
    text_list items = {0};
    json_error_t read;
    bool is_whole = false;
    for (char before = '['; *at == before; before = ',') {
        at = skip_blanks(at + 1);
        const size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK;
        json_t *item = *at == '"' ? json_loadb(at, (size_t)(end - at), flags, &read) : NULL;
        if (!(is_whole = item != NULL))
            break;
        *list_add(&items) = next;
        next = stpcpy(next, json_string_value(item)) + 1;
        json_decref(item);
        at = skip_blanks(at + read.position);
    }
    if (items.count)
        pool_keep(owner, items.items);
    return *at == ']' && is_whole ? items : (text_list){0};
}

char *json_take_text(json_t *value, size_t flags)
{
    char *bare = json_dumps(value, flags);
    char *text = text_format("%s\n", bare ? bare : "null");
    free(bare);
    json_decref(value);
    return text;
}

void json_print(json_t *value, size_t flags)
{
    char *text = json_take_text(value, flags);
    buffer shown = {0};
    for (const char *at = text; *at;) {
        uint32_t code;
        size_t bytes = text_character(at, &code);
        if (code != '\n' && printable_steers(code)) /* Jansson escapes only those below ' ' */
            buffer_print(&shown, "\\u%04X", code);
        else
            buffer_add(&shown, at, bytes);
        at += MAX(bytes, 1);
    }
    fwrite(shown.data, 1, shown.bytes, stdout);
    free(shown.data);
    free(text);
}
