#include "rows.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void make_room(row *line, size_t bytes)
{
    if (line->status != TH_OK || line->length + bytes <= line->capacity)
        return;
    line->capacity = 2 * (line->length + bytes);
    char *larger = realloc(line->text, line->capacity);
    if (larger)
        line->text = larger;
    else
        line->status = TH_NO_MEMORY;
}

void row_add(row *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    make_room(line, bytes + 1);
    if (line->status != TH_OK)
        return;
    va_start(arguments, format);
    vsnprintf(line->text + line->length, bytes + 1, format, arguments);
    va_end(arguments);
    line->length += bytes;
}

void row_add_string(row *line, const char *text)
{
    row_add(line, "\"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ')
            row_add(line, "\\u%04x", *text);
        else
            row_add(line, "%c", *text);
    }
    row_add(line, "\"");
}

void row_add_number(row *line, double value)
{
    char text[32] = "nan";
    for (int digits = DBL_DIG; !isnan(value) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    row_add(line, "%s", text);
}

void row_add_metrics(row *line, const th_metrics *metrics)
{
    row_add(line, "\"step\": %" PRId64 ", \"epoch\": %" PRId64, metrics->step, metrics->epoch);
    for (uint32_t index = 0; index < metrics->count; index++) {
        row_add(line, ", \"%s\": ", metrics->names[index]);
        if (isfinite(metrics->values[index]))
            row_add_number(line, metrics->values[index]);
        else
            row_add(line, "null");
    }
}

th_status row_end(row *line, th_error *error)
{
    row_add(line, "\n");
    return line->status == TH_OK ? TH_OK : th_fail(error, line->status, "out of memory");
}

th_status row_append(row *line, const th_log_files *files, th_log_file *file, th_error *error)
{
    th_status status = row_end(line, error);
    if (status == TH_OK)
        files->append(file, line->text, line->length);
    free(line->text);
    return status;
}
