/* How the engine stays ahead of a device. There a step's loss and its right answers, the totals,
 * follow the gradients. So they are summed over the microbatches and the ranks as those are, and no
 * pass waits for them. */
#ifndef CORE_ENGINE_DEVICE_H
#define CORE_ENGINE_DEVICE_H

#include "engine/engine.h"

bool device_is_used(const engine *model);

/* The gradients, and any totals after them. */
int64_t device_summed_floats(const engine *model);

/* Of a training program: its outputs become such totals. */
void device_move_totals(const engine *model, graph *built);

/* Starts the totals on their way to `engine_complete`. */
th_status device_request_totals(engine *model, th_error *error);

/* Waits for all that are on their way, so that the backend can go. */
th_status device_receive_all(engine *model, th_error *error);

#endif
