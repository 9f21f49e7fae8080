/* A table for each group of metrics: metrics/train-*.csv and metrics/eval-*.csv. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "rows.h"

typedef struct sheet {
    struct sheet *next;
    char *header;
    char group[32];
    th_log_file *file;
} sheet;

typedef struct workbook {
    const th_log_files *files;
    sheet *sheets;
} workbook;

static th_status create(const th_logger_context *context, void **logger, th_error *error)
{
    workbook *self = malloc(sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (workbook){.files = context->files};
    *logger = self;
    return TH_OK;
}

static void destroy(void *logger)
{
    workbook *self = logger;
    for (sheet *each = self->sheets, *next; each; each = next) {
        next = each->next;
        free(each->header);
        free(each);
    }
    free(self);
}

static bool is_of_epoch(const char *name)
{
    return strstr(name, "/epoch_") != NULL;
}

/* A group whose columns change goes on in a second table, such as eval2. */
static th_status add_sheet(workbook *self, const char *header, const char *first_name,
                           th_error *error)
{
    sheet *added = malloc(sizeof *added);
    if (!added)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *added = (sheet){.next = self->sheets, .header = strdup(header)};
    self->sheets = added;
    const char *group = is_of_epoch(first_name) ? "epoch" : first_name;
    snprintf(added->group, sizeof added->group, "%.*s", (int)strcspn(group, "/"), group);
    int number = 1;
    for (const sheet *each = added->next; each; each = each->next)
        number += strcmp(each->group, added->group) == 0;
    char prefix[sizeof added->group + 32];
    if (number > 1)
        snprintf(prefix, sizeof prefix, ROWS_FOLDER "%s%d-", added->group, number);
    else
        snprintf(prefix, sizeof prefix, ROWS_FOLDER "%s-", added->group);
    added->file = self->files->open(self->files, prefix, ".csv", header, strlen(header));
    return added->header ? TH_OK : th_fail(error, TH_NO_MEMORY, "out of memory");
}

static th_status find_sheet(workbook *self, const th_metrics *metrics, const sheet **found,
                            th_error *error)
{
    row header = {0};
    row_add(&header, "step,epoch");
    for (uint32_t index = 0; index < metrics->count; index++)
        row_add(&header, ",%s", metrics->names[index]);
    th_status status = row_end(&header, error);
    *found = self->sheets;
    while (status == TH_OK && *found && strcmp((*found)->header, header.text) != 0)
        *found = (*found)->next;
    if (status == TH_OK && !*found) {
        status = add_sheet(self, header.text, metrics->names[0], error);
        *found = self->sheets;
    }
    free(header.text);
    return status;
}

static th_status add_row(workbook *self, const th_metrics *metrics, th_error *error)
{
    if (metrics->count == 0)
        return TH_OK;
    const sheet *target;
    TH_TRY(find_sheet(self, metrics, &target, error));
    row line = {0};
    row_add(&line, "%" PRId64 ",%" PRId64, metrics->step, metrics->epoch);
    for (uint32_t index = 0; index < metrics->count; index++) {
        row_add(&line, ",");
        row_add_number(&line, metrics->values[index]);
    }
    return row_append(&line, self->files, target->file, error);
}

/* The epoch's means come last, and in few rows, so they have a table of their own. */
static th_status keep_metrics(void *logger, const th_metrics *metrics, th_error *error)
{
    th_metrics of_step = *metrics, of_epoch = *metrics;
    for (of_step.count = 0; of_epoch.count && !is_of_epoch(*of_epoch.names); of_step.count++) {
        of_epoch.count--;
        of_epoch.names++;
        of_epoch.values++;
    }
    TH_TRY(add_row(logger, &of_step, error));
    return add_row(logger, &of_epoch, error);
}

static const th_logger table = {
    .size = sizeof table, .create = create, .destroy = destroy, .metrics = keep_metrics};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_LOGGER, .name = "csv", .table = &table,
                    .summary = "metrics as tables, under metrics/"))
