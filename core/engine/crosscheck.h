/* Holds a device's backend to the processor's, on a few made-up samples through the user's model.
 */
#ifndef CORE_ENGINE_CROSSCHECK_H
#define CORE_ENGINE_CROSSCHECK_H

#include "config/run_config.h"
#include "graph/model_program.h"

/* `context` is that of the run's backend. Fails where the loss, an output or a gradient differs by
 * more than rounding explains. */
th_status crosscheck(const run_config *config, const th_backend_context *context,
                     model_recipe recipe, uint32_t kind, variables *all, th_error *error);

#endif
