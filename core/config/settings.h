/* Keys and values as the user wrote them, and the problems found in them so far. Problems are
 * gathered, so that all can be reported at once. */
#ifndef CORE_CONFIG_SETTINGS_H
#define CORE_CONFIG_SETTINGS_H

#include "base/text.h"

#define MAX_SETTINGS_BYTES (1 * MIB)
#define MAX_VALUE_BYTES (64 * KIB)

/* Where something was written. */
typedef struct origin {
    const char *source; /* a file, or "--set" */
    int line;           /* 0 for none */
} origin;

typedef struct entry {
    const char *section; /* lower case, as is the key */
    const char *key;     /* NULL for the section's header */
    const char *value;   /* NULL where it was refused */
    origin origin;
    const char *written; /* the value with its ${NAME}s; NULL where it has none */
} entry;

typedef struct problem {
    int line;
    char *text;
} problem;

/* Zeroed, it is empty. */
typedef struct settings {
    const char *source; /* the main file, for problems that have no line */
    LIST(entry *) entries;
    LIST(problem) problems; /* by line */
    pool memory;
    /* While a run that has begun is read: what stands in for a default (config/kept.h); else NULL.
     */
    const struct json_t *kept;
    /* What [model] from makes of keys that are unset, as {"section.key": "value"}, or NULL; and the
     * file that says so. */
    const struct json_t *implied;
    const char *implied_by;
} settings;

void settings_free(settings *all);

/* Copies the texts. The value takes the place of an earlier one. */
entry *settings_put(settings *all, const char *section, const char *key, const char *value,
                    origin where);

/* With a NULL key, any entry of the section. NULL where there is none. */
const entry *settings_find(const settings *all, const char *section, const char *key);

/* NULL where the key is absent or empty. */
const char *settings_value(const settings *all, const char *section, const char *key);

/* The value that is implied for the key, or NULL; so is it where `section` is NULL. */
const char *settings_implied(const settings *all, const char *section, const char *key);

/* A value as it may be shown and stored, yet to be expanded. Where what it took from the
 * environment may be a secret, the variables' names stand in its place. `from` is its entry, or
 * NULL. */
char *settings_shown(const char *value, const entry *from);

/* "run.ini:14" */
phrase origin_text(origin where);

TH_PRINTF(3, 4) void settings_problem(settings *all, origin where, const char *format, ...);

/* TH_OK where there is no problem. Else it says all but the last, which becomes the error. */
th_status settings_report(settings *all, th_error *error);

#endif
