/* Which cloud's machine this is, by what its firmware says. No network is touched. */
#ifndef WEB_MACHINE_H
#define WEB_MACHINE_H

#include "text.h"

typedef enum web_cloud {
    WEB_CLOUD_NONE,
    WEB_CLOUD_EC2,
    WEB_CLOUD_GCE,
    WEB_CLOUD_AZURE,
} web_cloud;

/* Under `credentials = auto`, a store may ask a metadata service only on its own cloud. */
web_cloud web_machine_cloud(web_arena *arena);

#endif
