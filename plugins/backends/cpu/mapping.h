/* A block of the backend's memory, zeroed. The first touch of a page is slow, so a thread makes
 * it while the host is still busy with the weights and the first batch. */
#ifndef CPU_MAPPING_H
#define CPU_MAPPING_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct mapping {
    char *start;
    size_t bytes;
    pthread_t toucher;
    bool has_toucher;
    atomic_bool is_closing;
} mapping;

/* False without memory. `has_spare_core` allows the thread. */
bool mapping_open(mapping *memory, size_t bytes, bool has_spare_core);
void mapping_close(mapping *memory);

#endif
