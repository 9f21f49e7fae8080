/* inih parses the headers and the keys. It cuts long lines, has other rules for comments and
 * continuation, and reports one error only, so it is fed a statement at a time, with the value
 * kept aside. */
#include "config/ini.h"

#include "config/syntax.h"
#include "plugin/defaults.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <internal/encoding.h>

#define MAX_NAME_BYTES 48 /* inih cuts a longer section name in silence */
#define MAX_ENTRIES 4096
#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

typedef struct parser {
    settings *into;
    char *section; /* NULL before the first header, "" after a faulty one */
    char *key;     /* of the value being gathered, or NULL */
    origin where;  /* of that key */
    buffer value;
} parser;

/* Lower case, and [store.gs] as [store.gcs]. */
static char *section_name(const char *written)
{
    char *name = text_lower(text_trim(text_copy(written)));
    const char *store = text_after(name, "store.");
    char *result = store ? text_format("store.%s", default_store_name(store)) : text_copy(name);
    free(name);
    return result;
}

static th_status check_value(const buffer *value, th_error *error)
{
    if (value->bytes > MAX_VALUE_BYTES)
        return th_fail(error, TH_INVALID, "the value is longer than 64 KiB");
    if (!text_is_utf8(value->data))
        return th_fail(error, TH_INVALID, "the value is not UTF-8; save the file as UTF-8");
    for (const char *at = value->data; *at; at++)
        if (iscntrl((unsigned char)*at) && *at != '\t')
            return th_fail(error, TH_INVALID, "the value holds a control character");
    return TH_OK;
}

static void put_value(settings *into, const char *section, const char *key, char *written,
                      origin where)
{
    buffer value = {0};
    th_error error;
    bool good = syntax_expand(syntax_unquote(written), &value, &error) == TH_OK &&
                check_value(&value, &error) == TH_OK;
    if (!good)
        settings_problem(into, where, "[%s] %s: %s", section, key, error.message);
    entry *added = settings_put(into, section, key, good ? value.data : NULL, where);
    if (good && strstr(written, "${"))
        added->written = pool_keep(&into->memory, syntax_keep_variables(written));
    free(value.data);
}

static void end_value(parser *state)
{
    if (!state->key)
        return;
    const entry *first =
        state->section ? settings_find(state->into, state->section, state->key) : NULL;
    if (!state->section)
        settings_problem(state->into, state->where, "\"%s\" stands before the first [section]",
                         state->key);
    else if (first)
        settings_problem(state->into, state->where,
                         "[%s] %s is repeated; it is first set on line %d", state->section,
                         state->key, first->origin.line);
    else if (*state->section)
        put_value(state->into, state->section, state->key, state->value.data, state->where);
    free(state->key);
    free(buffer_take(&state->value));
    state->key = NULL;
}

static int take_section(void *user, const char *section, const char *key, const char *value)
{
    (void)key, (void)value;
    *(char **)user = section_name(section);
    return 1;
}

static int take_key(void *user, const char *section, const char *key, const char *value)
{
    (void)section, (void)value;
    *(char **)user = text_lower(text_copy(key));
    return 1;
}

/* The name that inih finds in `statement`, or NULL. Frees the statement. */
static char *parse_name(char *statement, ini_handler handler)
{
    char *name = NULL;
    if (ini_parse_string(statement, handler, &name) != 0 ||
        (name && (!*name || !text_is_utf8(name)))) {
        free(name);
        name = NULL;
    }
    free(statement);
    return name;
}

static void begin_section(parser *state, const char *line, origin where)
{
    free(state->section);
    state->section = NULL;
    /* inih reports a section only with a key. */
    if (strlen(line) <= MAX_NAME_BYTES + 2 && strchr(line, ']') == strchr(line, 0) - 1)
        state->section = parse_name(text_format("%s\nkey=", line), take_section);
    if (state->section) {
        settings_put(state->into, state->section, NULL, NULL, where);
        return;
    }
    settings_problem(state->into, where,
                     "a header is [name], alone on its line, with a name of at most %d bytes",
                     MAX_NAME_BYTES);
    state->section = text_copy("");
}

static void begin_value(parser *state, const char *line, origin where)
{
    size_t head = strcspn(line, "=:");
    char *name = text_trim(text_slice(line, head));
    if (line[head] && strlen(name) <= MAX_NAME_BYTES)
        state->key = parse_name(text_format("%s%c", name, line[head]), take_key);
    free(name);
    if (!state->key) { /* the line is not shown: it may be a stray secret */
        settings_problem(state->into, where, "this line is neither `key = value` nor a [section]");
        return;
    }
    state->where = where;
    buffer_print(&state->value, "%s", line + head + 1);
}

static bool continues_value(const parser *state, const char *line, bool indented)
{
    bool header = line[0] == '[' && isalpha((unsigned char)line[1]) &&
                  text_equal(line + 1 + strspn(line + 1, PLAIN_LETTERS), "]");
    if (!state->key || header)
        return false;
    const char *rest = line + strspn(line, PLAIN_LETTERS);
    bool named = rest > line;
    rest += strspn(rest, " \t");
    bool key = named && (rest[0] == '=' || (rest[0] == ':' && strchr(" \t", rest[1])));
    return text_ends_with(state->value.data, ",") || (indented && !key);
}

static void read_line(parser *state, char *line, origin where)
{
    bool indented = *line == ' ' || *line == '\t';
    syntax_cut_comment(line);
    if (!*line)
        return;
    const char *invisible = syntax_find_invisible(line);
    if (invisible)
        settings_problem(state->into, where,
                         "this line holds %s; type it again, or put the value in quotes if that is "
                         "meant",
                         invisible);
    if (continues_value(state, line, indented)) {
        buffer_print(&state->value, " %s", line);
        return;
    }
    end_value(state);
    if (*line == '[')
        begin_section(state, line, where);
    else
        begin_value(state, line, where);
}

/* The caller frees the text. NULL, and a problem, where the bytes are none. */
static char *decode_file(settings *into, origin where, const void *data, size_t bytes)
{
    decoded_text decoded = {0};
    th_error error;
    th_status status =
        bytes > MAX_SETTINGS_BYTES
            ? th_fail(&error, TH_INVALID, "is not an INI file: it is larger than 1 MiB")
            : encoding_decode(data, bytes, &decoded, &error);
    if (status != TH_OK)
        settings_problem(into, where, "%s", error.message);
    char *text = status == TH_OK ? text_slice(decoded.data, decoded.bytes) : NULL;
    free(decoded.converted);
    return text;
}

/* As strsep does, at LF, CRLF or CR. */
static char *cut_line(char **rest)
{
    bool is_pair = text_after(*rest + strcspn(*rest, "\r\n"), "\r\n");
    char *line = strsep(rest, "\r\n");
    if (is_pair)
        ++*rest;
    return line;
}

void ini_read(settings *into, const char *source, const void *data, size_t bytes)
{
    origin where = {into->source = pool_keep(&into->memory, text_copy(source)), 0};
    char *text = decode_file(into, where, data, bytes);
    parser state = {.into = into};
    for (char *rest = text; rest && into->entries.count < MAX_ENTRIES;) {
        where.line++;
        read_line(&state, cut_line(&rest), where);
    }
    if (into->entries.count >= MAX_ENTRIES)
        settings_problem(into, where, "the file has more than %d keys", MAX_ENTRIES);
    end_value(&state);
    free(state.section);
    free(text);
}

th_status ini_read_file(settings *into, const char *path, th_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return th_fail(error, errno == ENOENT || errno == ENOTDIR ? TH_NOT_FOUND : TH_INVALID,
                       "%s: %s", path, strerror(errno));
    char *data = memory_new(MAX_SETTINGS_BYTES + 1);
    size_t bytes = fread(data, 1, MAX_SETTINGS_BYTES + 1, file);
    th_status status =
        ferror(file) ? th_fail(error, TH_INVALID, "%s: %s", path, strerror(errno)) : TH_OK;
    fclose(file);
    if (status == TH_OK)
        ini_read(into, path, data, bytes);
    free(data);
    return status;
}

void ini_override(settings *into, const char *assignment, const char *source)
{
    const origin where = {source, 0};
    char *value = text_copy(assignment);
    char *name = text_lower(text_trim(strsep(&value, "=")));
    char *dot = strrchr(name, '.');
    if (value && dot && dot > name && dot[1] && text_is_utf8(name)) {
        *dot = 0;
        char *section = section_name(name);
        put_value(into, section, dot + 1, value, where);
        free(section);
    } else {
        settings_problem(into, where, "write section.key=value, not \"%s%s\"",
                         text_excerpt(name).text, value ? "=..." : "");
    }
    free(name);
}
