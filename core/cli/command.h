/* What a command is. */
#ifndef CORE_CLI_COMMAND_H
#define CORE_CLI_COMMAND_H

#include "base/status.h"
#include "cli/arguments.h"

#define FLAGS_OF_SETTINGS (FLAG_BIT(FLAG_CONFIG) | FLAG_BIT(FLAG_SET))

typedef struct command {
    const char *name; /* "" for training */
    const char *usage;
    const char *summary;
    uint32_t flags; /* FLAG_BITs */
    bool needs_config;
    bool takes_weights_alone; /* --checkpoint may stand in for it */
    size_t most_words;        /* after its name */
    /* `given->words` follow the name. The caller prints a failure's message. */
    th_status (*run)(workspace *space, const arguments *given, th_error *error);
} command;

/* Ends with NULL. */
extern const command *const tool_commands[];

extern const command train_command;

#endif
