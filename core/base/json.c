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

const char *json_member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

double json_member_number(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_number(member) ? json_number_value(member) : NAN;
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
