/* Declared options with their checked values: one section, or one transform's arguments. What is
 * wrong becomes a problem of the settings, which also own the memory. */
#ifndef CORE_CONFIG_OPTIONS_H
#define CORE_CONFIG_OPTIONS_H

#include "base/value.h"
#include "config/settings.h"

typedef struct option {
    const th_option *declared;
    const char *text;   /* as given, or the default; NULL where it has no value */
    const entry *entry; /* that gave it, or NULL */
    bool given;
    origin origin;
    uint32_t count;
    value *items;
} option;

typedef struct options {
    th_options reader; /* first, so that a th_options * is an options * */
    settings *owner;
    const char *label;   /* "[run]", "resize" */
    const char *section; /* under which a run keeps its defaults, or NULL */
    origin origin;
    size_t count;
    option *items;
    const pace *pace;             /* turns lengths into batches, once it is known */
    quantity between_evaluations; /* and into evaluations */
} options;

/* Either list may be NULL; both end with NULL. The host's keys win over a plugin's. */
options *options_new(settings *owner, const char *label, origin where,
                     const th_option *const *of_host, const th_option *const *of_plugin);

/* NULL where no such option is declared. */
option *options_find(const options *all, const char *name);

/* A NULL text is one that was refused before. */
void options_give(options *all, const char *name, const char *text, origin where);

/* Takes the value of another section's option of the same name. */
void options_inherit(options *all, const option *from);

/* Before completing: a default that follows from other keys. */
void options_default(options *all, const char *name, const char *text);

/* Fills in what is implied, the defaults, or those that the run has kept, and misses what is
 * required. */
void options_complete(options *all);

/* A section's options with the values that it gives, yet to be completed. `lenient` passes over
 * unknown keys, for when its plugin could not be loaded. */
options *options_from_section(settings *owner, const char *section, const th_option *const *of_host,
                              const th_option *const *of_plugin, bool lenient);

/* A problem with a value that its type alone does not show. */
TH_PRINTF(3, 4) void options_problem(const options *all, const char *name, const char *format, ...);

/* The host's own readings, for which an option that is not declared is 0 or NULL. */
const char *options_text(const options *all, const char *name);
int64_t options_integer(const options *all, const char *name);
double options_real(const options *all, const char *name);

/* A plugin that reads what it did not declare, or as another type, ends the process. Where this is
 * set, it gets the message in place of standard error. */
extern void (*options_on_misreading)(const char *message);

/* Of a length; zeroed where it is unset. */
quantity options_quantity(const options *all, const char *name);

/* The items as texts. The list is the settings' to free. */
text_list options_texts(const options *all, const char *name);

/* A spelling that is the same for equal values, however they were written. The caller frees it. */
char *option_canonical(const option *one);

/* Adds `key = value` lines for all that has a value and is no secret. */
void options_write(const options *all, buffer *into);

#endif
