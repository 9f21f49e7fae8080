/* What every command works with: the site's policy, the plugins, the settings and the stores. */
#ifndef CORE_TRAIN_WORKSPACE_H
#define CORE_TRAIN_WORKSPACE_H

#include "storage/storage.h"

typedef struct settings_source {
    const char *config;           /* a path, a URL or NULL */
    text_list overrides;          /* each SECTION.KEY=VALUE */
    const char *overrides_source; /* their origin, for messages */
} settings_source;

typedef struct workspace {
    double opened_at;
    site policy;
    registry *plugins;
    settings settings; /* of -c and --set, with the site's keys; it may hold problems */
    storage *stores;
} workspace;

/* The caller closes it, also after a failure. */
th_status workspace_open(workspace *space, const settings_source *given, th_error *error);
void workspace_close(workspace *space);

#endif
