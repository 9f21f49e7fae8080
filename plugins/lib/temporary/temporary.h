/* Paths, for the stores that write a file under a temporary name and then rename it.
 * The temporary name of FOLDER/NAME is FOLDER/.NAME.<16 hex digits>.unfinished. */
#ifndef STORES_TEMPORARY_H
#define STORES_TEMPORARY_H

#include <limits.h>
#include <stdbool.h>

#include <trainhost/plugin.h>

typedef struct path_buffer {
    char text[PATH_MAX];
} path_buffer;

/* Fails where the result is longer than a path may be. */
TH_PRINTF(3, 4) th_status path_format(path_buffer *path, th_error *error, const char *format, ...);

/* What follows the last '/'. */
const char *path_name(const char *path);

/* The folder that holds `path`, which is shorter than PATH_MAX: "." for a bare name. */
path_buffer path_folder(const char *path);

/* A fresh temporary path beside `target`. */
th_status temporary_path(const char *target, path_buffer *temporary, th_error *error);

/* Whether `path` is a temporary one. If so, `target` (which may be NULL) becomes the path that it
 * stands for, less the end of a name of over 200 bytes. */
bool temporary_parse(const char *path, path_buffer *target);

/* Whether `name` is another writer's temporary name for the same target as the path `ours`.
 *
 * That is enough for a conditional write without locks. A writer makes its temporary file, removes
 * its rivals', checks the condition, and renames. Of two writers, the one that looks for rivals
 * later either removes the other's file, whose rename then fails, or finds the condition broken.
 * A writer that dies or stalls holds nobody up. */
bool temporary_is_rival(const char *ours, const char *name);

#endif
