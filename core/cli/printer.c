#include "printer.h"

#include <float.h>

#define JSON_FLAGS JSON_REAL_PRECISION(FLT_DECIMAL_DIG)

/* A spreadsheet takes these for the start of a formula, which a plain number is not. */
static bool is_formula(const char *text)
{
    text += strspn(text, " ");
    const bool is_number =
        (*text == '-' || *text == '+') && text[1] && !text[1 + strspn(text + 1, "0123456789.")];
    return *text && strchr("=+-@", *text) && !is_number;
}

static void add_text(buffer *row, const char *text)
{
    char *shown = printable_escape(text, printable_steers);
    const char *quote = strpbrk(shown, ",;\"") ? "\"" : "";
    buffer_print(row, "%s%s", quote, is_formula(shown) ? "'" : "");
    for (const char *at = shown; *at; at++)
        buffer_add(row, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    buffer_print(row, "%s", quote);
    free(shown);
}

static void add_cell(buffer *row, const json_t *item)
{
    if (!item || json_is_null(item))
        return;
    char *dumped = json_is_string(item) ? NULL : json_dumps(item, JSON_FLAGS | JSON_ENCODE_ANY);
    if (json_is_number(item))
        buffer_print(row, "%s", dumped);
    else
        add_text(row, dumped ? dumped : json_string_value(item));
    free(dumped);
}

/* top[0].name becomes top_1_name. Lists of lists, such as a mask, stay whole. */
static void flatten(json_t *cells, const char *name, json_t *item)
{
    const bool is_list = json_is_array(item) && !json_is_array(json_array_get(item, 0));
    if (!is_list && !json_is_object(item))
        json_object_set(cells, name, item);
    for (size_t i = 0; is_list && i < json_array_size(item); i++) {
        char *longer = text_format("%s_%zu", name, i + 1);
        flatten(cells, longer, json_array_get(item, i));
        free(longer);
    }
    const char *key;
    json_t *member;
    json_object_foreach (item, key, member) {
        char *longer = text_format("%s%s%s", name, *name ? "_" : "", key);
        flatten(cells, longer, member);
        free(longer);
    }
}

static void add_row(printer *out, json_t *sample)
{
    json_t *cells = json_object();
    flatten(cells, "", sample);
    if (!out->columns)
        out->columns = json_object();
    const char *name;
    json_t *ignored;
    json_object_foreach (cells, name, ignored)
        json_object_set_new(out->columns, name, json_null());
    buffer row = {0};
    size_t count = 0;
    json_object_foreach (out->columns, name, ignored) {
        buffer_print(&row, "%s", count++ ? "," : "");
        add_cell(&row, json_object_get(cells, name));
    }
    *list_add(&out->rows) = (csv_row){buffer_take(&row), count};
    json_decref(cells);
    json_decref(sample);
}

void printer_add(printer *out, json_t *sample, json_t *described)
{
    json_object_update_missing(sample, described);
    if (out->is_csv)
        add_row(out, sample);
    else
        json_print(sample, JSON_FLAGS);
}

void printer_close(printer *out)
{
    buffer header = {0};
    const char *name;
    json_t *ignored;
    json_object_foreach (out->columns, name, ignored) {
        buffer_print(&header, "%s", header.bytes ? "," : "");
        add_text(&header, name);
    }
    if (header.data)
        puts(header.data);
    for (csv_row *row = out->rows.items; row < out->rows.items + out->rows.count; row++) {
        fputs(row->text, stdout);
        for (; row->cells < json_object_size(out->columns); row->cells++)
            putchar(',');
        putchar('\n');
        free(row->text);
    }
    free(header.data);
    free(out->rows.items);
    json_decref(out->columns);
}
