/* The trainhost plugin SDK. A plugin includes this header alone and links nothing of ours. Its
 * binary, built against one release, loads in every later one, because:
 *  - a struct that may grow starts with its size, is only appended to, and is passed by pointer;
 *    a zero in a field that its writer did not know means the old behaviour;
 *  - a struct without a size never changes, and no struct has implicit padding;
 *  - enum values are never reused, and travel as fixed-width integers. A plugin passes on a status
 *    that it does not know, and gets no other value that is newer than its `oldest_host`.
 * Whatever can fail returns a th_status and fills a th_error; a plugin never exits, aborts or
 * handles a signal. Who allocates frees, and `destroy` follows only a `create` that succeeded.
 * Unless a slot says otherwise, its pointer arguments live until it returns. */
#ifndef TRAINHOST_PLUGIN_H
#define TRAINHOST_PLUGIN_H

#include "base.h"
#include "dataset.h"
#include "graph.h"
#include "host.h"
#include "logger.h"
#include "model.h"
#include "optimizer.h"
#include "options.h"
#include "schedule.h"
#include "store.h"
#include "task.h"
#include "transform.h"

#include "helpers/layers.h"
#include "helpers/update.h"

/* These two kinds may still change, so their headers are not installed. */
#if __has_include(<trainhost/backend.h>)
#include "backend.h"
#include "collective.h"
#endif

/* Rises with each release that adds to the SDK. */
#define TH_SDK_VERSION 2

enum th_kind {
    TH_KIND_MODEL = 1,
    TH_KIND_OPTIMIZER = 2,
    TH_KIND_SCHEDULE = 3,
    TH_KIND_DATASET = 4,
    TH_KIND_TRANSFORM = 5,
    TH_KIND_STORE = 6,
    TH_KIND_LOGGER = 7,
    TH_KIND_BACKEND = 8,
    TH_KIND_COLLECTIVE = 9,
#if TH_TARGET_SDK >= 2
    TH_KIND_TASK = 10,
#endif
};

/* One plugin. It and all that it points to live as long as the process. */
typedef struct th_plugin {
    uint32_t size;
    uint32_t oldest_host; /* the lowest TH_SDK_VERSION whose host can run it */
    uint32_t kind;        /* enum th_kind */
    uint32_t reserved;
    const char *name;                /* lower-case letters, digits and '_' */
    const char *summary;             /* one line, for `trainhost plugins` */
    const th_option *const *options; /* ends with NULL; may be NULL */
    const void *table;               /* the kind's table: th_model, th_store ... */
    /* Optional, any thread. An optional ability by its id, or NULL. */
    const void *(*extension)(const char *id);
} th_plugin;

/* A module's one exported symbol: its plugins, ending with NULL. The host finds a plugin by the
 * file name <kind>_<name>.so, so a module that offers several has a link for each. */
#ifdef __cplusplus
extern "C"
#endif
    __attribute__((visibility("default"))) const th_plugin *const *
    trainhost_plugins(void);

/* In C, a module ends with
 *     TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "mlp", .table = &model))
 */
#define TH_PLUGIN(...)                                                                             \
    (&(const th_plugin){.size = sizeof(th_plugin), .oldest_host = TH_TARGET_SDK, __VA_ARGS__})

#define TH_EXPORT(...)                                                                             \
    static const th_plugin *const th_exported[] = {__VA_ARGS__, NULL};                             \
    const th_plugin *const *trainhost_plugins(void)                                                \
    {                                                                                              \
        return th_exported;                                                                        \
    }

#endif
