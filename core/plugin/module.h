/* Opens one .so, and checks and copies what it declares. */
#ifndef CORE_PLUGIN_MODULE_H
#define CORE_PLUGIN_MODULE_H

#include "base/memory.h"

#define KIND_COUNT 10 /* kinds run from 1 */

/* A plugin's declaration in full-size structs, whatever SDK it was built with. */
typedef struct plugin {
    uint32_t kind;
    const char *name;
    const char *summary;
    const char *path;
    const th_option *const *options;          /* ends with NULL */
    const void *(*extension)(const char *id); /* may be NULL */
    union {
        th_model model;
        th_task task;
        th_optimizer optimizer;
        th_schedule schedule;
        th_dataset dataset;
        th_transform transform;
        th_store store;
        th_logger logger;
        th_backend backend;
        th_collective collective;
    };
} plugin;

/* "model", "optimizer" ... */
const char *module_kind_name(uint32_t kind);

/* The module stays open for good; `owner` keeps the copies. */
th_status module_load(const char *path, uint32_t kind, const char *name, pool *owner,
                      const plugin **loaded, th_error *error);

/* Copies a struct that starts with its size into ours, zeroing what the other side lacks. */
void module_copy_struct(void *ours, size_t our_bytes, const void *theirs);

#endif
