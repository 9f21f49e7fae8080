/* Settings and data that can be trained on, but give a wrong result unless they are meant. */
#ifndef CORE_CONFIG_DOUBT_H
#define CORE_CONFIG_DOUBT_H

#include "base/message.h"
#include "config/run_config.h"

/* Rises with each release that refuses more of those. A run records the one that it began under. */
#define DOUBTS_VERSION 1

/* Refuses with the message in `error`; but only warns a run that began when that was allowed. */
static inline th_status doubt(const run_config *config, th_error *error)
{
    if (!config->has_begun)
        return TH_INVALID;
    message_warning("%s", error->message);
    return TH_OK;
}

#endif
