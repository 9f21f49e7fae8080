/* Fits the shuffle window to the cache, by the shards' estimated sizes. */
#ifndef CORE_DATA_WINDOW_H
#define CORE_DATA_WINDOW_H

#include "data/split.h"

/* Chooses the window unless it is positive, and sets `window_bytes`. Refuses what the cache cannot
 * hold. */
th_status window_fit(split *data, th_error *error);

#endif
