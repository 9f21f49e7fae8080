#include "runs/comparison.h"

#include "base/message.h"
#include "base/secret.h"
#include "base/terminal.h"

#include <unistd.h>

#define ABSENT "-"
#define GAP 2 /* between two columns */

/* A set of keys. A run that has yet to store its settings differs in none. */
static json_t *find_differing(const run_records *all)
{
    json_t *keys = json_object();
    const json_t *first = NULL;
    for (const run_record *run = all->items; run < all->items + all->count; run++) {
        first = first ? first : run->settings;
        const json_t *const pair[] = {first, run->settings};
        for (size_t side = 0; side < 2 && run->settings; side++) {
            const char *key;
            const json_t *text;
            json_object_foreach ((json_t *)pair[side], key, text)
                if (!json_equal(text, json_object_get(pair[!side], key)))
                    json_object_set_new(keys, key, json_true());
        }
    }
    json_object_del(keys, "run.name");
    json_object_del(keys, "run.output");
    return keys;
}

static json_t *describe_all(const run_records *all)
{
    json_t *keys = find_differing(all), *list = json_array();
    for (const run_record *run = all->items; run < all->items + all->count; run++) {
        json_t *described = record_describe(run), *own = json_object();
        const char *key;
        const json_t *unused;
        json_object_foreach (keys, key, unused) {
            json_t *text = json_object_get(run->settings, key);
            json_object_set(own, key, text ? text : json_null());
        }
        json_object_set_new(described, "settings", own);
        json_array_append_new(list, described);
    }
    json_decref(keys);
    return list;
}

phrase comparison_step(const json_t *described)
{
    const json_t *steps = json_object_get(described, "steps");
    phrase text;
    snprintf(text.text, sizeof text.text, json_is_integer(steps) ? "%lld/%lld" : "%lld",
             json_integer_value(json_object_get(described, "step")), json_integer_value(steps));
    return text;
}

/* {"HEADER": [its cells]}, with null where a run has none. All are printable. */
typedef json_t columns;

static void put_cell(columns *table, const char *header, size_t row, const char *text)
{
    char *shown_header = secret_make_printable(header);
    char *shown = secret_make_printable(!text ? ABSENT : *text ? text : "\"\"");
    if (!json_object_get(table, shown_header))
        json_object_set_new(table, shown_header, json_array());
    json_t *cells = json_object_get(table, shown_header);
    while (json_array_size(cells) < row)
        json_array_append_new(cells, json_null());
    json_array_append_new(cells, json_string(shown));
    free(shown);
    free(shown_header);
}

static columns *tabulate(const json_t *list)
{
    columns *table = json_object();
    size_t row;
    const json_t *run, *text;
    json_array_foreach (list, row, run) {
        put_cell(table, "name", row, json_member_text(run, "name"));
        put_cell(table, "status", row, json_member_text(run, "status"));
        put_cell(table, "step", row, comparison_step(run).text);
        if (!json_member_text(run, "best_metric"))
            continue;
        char *header = text_format("best/%s", json_member_text(run, "best_metric"));
        char *figure = text_format("%#.4g", json_member_number(run, "best"));
        put_cell(table, header, row, figure);
        free(figure);
        free(header);
    }
    const char *key;
    json_array_foreach (list, row, run)
        json_object_foreach (json_object_get(run, "settings"), key, text)
            put_cell(table, key, row, json_string_value(text));
    return table;
}

static const char *cell_at(const json_t *cells, size_t row)
{
    const char *text = json_string_value(json_array_get(cells, row));
    return text ? text : ABSENT;
}

/* The header and then each row. Returns the table's width. */
static size_t lay_out(columns *table, size_t rows, buffer *lines)
{
    size_t total = 0, left = json_object_size(table);
    const char *header;
    const json_t *cells;
    json_object_foreach (table, header, cells) {
        size_t width = terminal_width(header);
        for (size_t row = 0; row < rows; row++)
            width = MAX(width, terminal_width(cell_at(cells, row)));
        const bool is_last = --left == 0;
        for (size_t line = 0; line <= rows; line++) {
            const char *text = line ? cell_at(cells, line - 1) : header;
            buffer_print(&lines[line], "%s%*s", text,
                         is_last ? 0 : (int)(width + GAP - terminal_width(text)), "");
        }
        total += is_last ? width : width + GAP;
    }
    return total;
}

/* For a terminal that is narrower than the table: the name, and the other cells below it. */
static void print_apart(columns *table, size_t row)
{
    message_result("%s", cell_at(json_object_get(table, "name"), row));
    buffer line = {0};
    const char *header;
    const json_t *cells;
    json_object_foreach (table, header, cells)
        if (text_equal(header, "status"))
            buffer_print(&line, "  %s", cell_at(cells, row));
        else if (!text_equal(header, "name") && !text_equal(cell_at(cells, row), ABSENT))
            buffer_print(&line, "  %s %s", header, cell_at(cells, row));
    message_result("%s", line.data);
    free(line.data);
}

void comparison_print(const run_records *all, bool as_json)
{
    json_t *list = describe_all(all);
    if (as_json) {
        json_print(list, JSON_INDENT(2));
        return;
    }
    columns *table = tabulate(list);
    buffer *lines = memory_new((all->count + 1) * sizeof *lines);
    const size_t room = terminal_columns(STDOUT_FILENO);
    const bool fits = lay_out(table, all->count, lines) <= room || !room;
    for (size_t line = 0; line <= all->count && all->count; line++) {
        if (fits)
            message_result("%s", lines[line].data);
        else if (line)
            print_apart(table, line - 1);
        free(lines[line].data);
    }
    free(lines);
    json_decref(table);
    json_decref(list);
}
