/* How the engine stays ahead of a device. A step's sums lie behind the gradients, so no pass waits
 * for them: they are fetched while the next step is prepared. */
#ifndef CORE_ENGINE_DEVICE_H
#define CORE_ENGINE_DEVICE_H

#include "engine/engine.h"

bool device_is_used(const engine *model);

/* After a training batch: starts its sums on their way to `engine_complete`. */
th_status device_request_sums(const engine *model, th_error *error);

#endif
