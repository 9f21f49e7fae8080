/* The update: a program for each group of parameters, with that group's optimizer, and then any
 * for the moving average. */
#ifndef CORE_ENGINE_UPDATE_H
#define CORE_ENGINE_UPDATE_H

#include "engine/engine.h"

/* Once, after a training program. It sets `optimizer_hash`. */
th_status update_describe(engine *model, th_error *error);

#endif
