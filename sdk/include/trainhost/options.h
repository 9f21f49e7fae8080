/* A plugin declares its options once. From that the host validates, suggests spellings, writes
 * help and keeps secrets out of what it stores, so a plugin only ever reads good values. */
#ifndef TRAINHOST_OPTIONS_H
#define TRAINHOST_OPTIONS_H

#include "base.h"

enum th_option_type {
    TH_OPTION_BOOL = 1,    /* true or false; read as an integer */
    TH_OPTION_INTEGER = 2, /* 128 */
    TH_OPTION_REAL = 3,    /* 1e-4, always finite */
    TH_OPTION_TEXT = 4,
    TH_OPTION_CHOICE = 5,      /* one of `choices`; read as text, or as its index */
    TH_OPTION_BYTES = 6,       /* 64MiB; read as an integer */
    TH_OPTION_SECONDS = 7,     /* 30s, 10min, 2h; read as a real */
    TH_OPTION_LENGTH = 8,      /* 20ep, 100ba, 5000sp; a schedule reads it as a number of batches */
    TH_OPTION_EVALUATIONS = 9, /* 10, or a length; a schedule reads it as a number of evaluations */
};

enum th_option_flag {
    TH_OPTION_REQUIRED = 1,
    TH_OPTION_SECRET = 2,    /* never shown or stored */
    TH_OPTION_PER_SPLIT = 4, /* of a data set: picks the shards, so [eval] does not inherit it */
#if TH_TARGET_SDK >= 2
    /* Of a data set: says where a file is whose content the shards' fingerprints cover, so it may
     * change between the starts of a run. */
    TH_OPTION_LOCATION = 8,
#endif
};

typedef struct th_option {
    uint32_t size;
    uint32_t type;        /* enum th_option_type */
    const char *name;     /* lower case */
    const char *help;     /* one line */
    const char *fallback; /* the default, as a user would write it; NULL for none */
    const char *range;    /* of a number: "[0, 1)", "(0, inf)"; NULL for any */
    const char *choices;  /* of a choice: "train|test" */
    uint32_t min_items;   /* a list, written `a, b` or `[a, b]`, has max_items above 0 */
    uint32_t max_items;
    uint32_t flags; /* enum th_option_flag */
    uint32_t reserved;
} th_option;

/* In C:
 *     static const th_option *const options[] = {
 *         TH_OPTION("lr", TH_OPTION_REAL, "learning rate", .fallback = "0.001"), NULL};
 */
#define TH_OPTION(name_, type_, ...)                                                               \
    (&(const th_option){                                                                           \
        .size = sizeof(th_option), .name = (name_), .type = (type_), .help = __VA_ARGS__})

/* The values of one plugin's options. They and their texts never change and outlive the plugin's
 * instances; any thread may read them. An option or an item that is not set reads as 0 or NULL, and
 * any reads as the text that was given. To read one that is not declared, or as a number of another
 * type than its own, is a fault for which the host ends the run; an integer may be read as a real.
 */
typedef struct th_options th_options;
struct th_options {
    uint32_t size;
    uint32_t reserved;
    /* How many items the option has: 0 when it is unset and has no default. */
    uint32_t (*count)(const th_options *options, const char *name);
    int64_t (*integer)(const th_options *options, const char *name, uint32_t item);
    double (*real)(const th_options *options, const char *name, uint32_t item);
    const char *(*text)(const th_options *options, const char *name, uint32_t item);
};

static inline int th_option_is_set(const th_options *options, const char *name)
{
    return options->count(options, name) > 0;
}

static inline int64_t th_option_integer(const th_options *options, const char *name)
{
    return options->integer(options, name, 0);
}

static inline double th_option_real(const th_options *options, const char *name)
{
    return options->real(options, name, 0);
}

static inline const char *th_option_text(const th_options *options, const char *name)
{
    return options->text(options, name, 0);
}

#endif
