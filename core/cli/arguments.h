/* The command line. */
#ifndef CORE_CLI_ARGUMENTS_H
#define CORE_CLI_ARGUMENTS_H

#include "train/workspace.h"

enum flag {
    FLAG_CONFIG,
    FLAG_SET,
    FLAG_RANKS,
    FLAG_CHECKPOINT,
    FLAG_PER_CLASS,
    FLAG_REPORT,
    FLAG_WITH_PREPROCESSING,
    FLAG_FORMAT,
    FLAG_TOP,
    FLAG_TEXT,
    FLAG_TOKENS,
    FLAG_TEMPERATURE,
    FLAG_SPLIT,
    FLAG_EPOCH,
    FLAG_KEYS,
    FLAG_DUMP,
    FLAG_PREVIEW,
    FLAG_SHARD_SIZE,
    FLAG_JSON,
    FLAG_FOLLOW,
    FLAG_RECURSIVE,
    FLAG_INPUT,
    FLAG_KEEP,
    FLAG_SKIP,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_COUNT,
};

#define FLAG_BIT(flag) (1U << (flag))

/* Its texts are argv's. */
typedef struct arguments {
    const char *flags[FLAG_COUNT]; /* the value, "" for a switch, NULL where absent */
    text_list overrides;           /* of every --set */
    const char *overrides_source;  /* their origin, for messages */
    text_list words;               /* what is no flag */
    char *const *line;             /* argv, to start the ranks with */
} arguments;

/* The caller frees them, also after a failure. */
th_status arguments_parse(int argc, char **argv, arguments *given, th_error *error);
void arguments_free(arguments *given);

static inline settings_source arguments_settings(const arguments *given)
{
    return (settings_source){given->flags[FLAG_CONFIG], given->overrides, given->overrides_source};
}

/* Refuses any flag outside the mask of FLAG_BITs; `who` is the command. */
th_status arguments_allow(const arguments *given, uint32_t allowed, const char *who,
                          th_error *error);

/* Refuses a -c that can be read only once; `who` reads it again. */
th_status arguments_need_lasting_config(const arguments *given, const char *who, th_error *error);

/* A line of help for each flag in the mask. */
void arguments_print_help(uint32_t flags);

#endif
