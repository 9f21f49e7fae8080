/* Flags whose values are numbers or choices. An absent flag reads as 0. */
#ifndef CORE_CLI_FLAGS_H
#define CORE_CLI_FLAGS_H

#include "base/value.h"
#include "cli/arguments.h"

/* `declared` has the flag's name without its dashes. */
static inline th_status flag_parse(const arguments *given, enum flag flag,
                                   const th_option *declared, value *parsed, th_error *error)
{
    *parsed = (value){0};
    const char *text = given->flags[flag];
    if (text && value_parse(declared, text, parsed, error) != TH_OK)
        return th_fail(error, TH_INVALID, "--%s %s: %s", declared->name, text, error->message);
    return TH_OK;
}

static inline th_status flag_read(const arguments *given, enum flag flag, const th_option *declared,
                                  int64_t *number, th_error *error)
{
    value parsed;
    TH_TRY(flag_parse(given, flag, declared, &parsed, error));
    *number = parsed.integer;
    return TH_OK;
}

static inline th_status flag_read_split(const arguments *given, int64_t *evaluating,
                                        th_error *error)
{
    return flag_read(given, FLAG_SPLIT,
                     TH_OPTION("split", TH_OPTION_CHOICE, "", .choices = "train|eval"), evaluating,
                     error);
}

#endif
