#include "json.h"

#include <stdlib.h>

static void release(void *value)
{
    json_decref(value);
}

static const json_t *parse(web_arena *arena, const char *text, json_type wanted)
{
    json_t *value = json_loads(text, 0, NULL);
    if (value)
        value = web_own(arena, value, release);
    return value && json_typeof(value) == wanted ? value : NULL;
}

const json_t *web_json_parse(web_arena *arena, const char *text)
{
    return parse(arena, text, JSON_OBJECT);
}

const json_t *web_json_parse_array(web_arena *arena, const char *text)
{
    return parse(arena, text, JSON_ARRAY);
}

const char *web_json_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

const char *web_json_format(web_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    const char *text = value ? web_own(arena, json_dumps(value, JSON_COMPACT), free) : NULL;
    json_decref(value);
    return text ? text : "";
}
