/* Shuffles a whole data set in bounded memory. Each record has a random place, a function of the
 * seed and of where it is stored. A pass over the source gathers the lowest places that are still
 * to come, as many as fit. So the order depends on neither the memory nor the threads. */
#ifndef CORE_CLI_PACK_SHUFFLE_H
#define CORE_CLI_PACK_SHUFFLE_H

#include "pack_sample.h"

/* Takes each sample in turn, on the caller's thread. */
typedef th_status (*shuffle_take)(void *user, const packed_sample *one, th_error *error);

th_status pack_shuffle(source *data, uint64_t seed, uint64_t memory_bytes, shuffle_take take,
                       void *user, th_error *error);

#endif
