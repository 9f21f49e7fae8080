/* What `backend = auto` means on this machine. */
#ifndef CORE_CONFIG_BACKEND_CHOICE_H
#define CORE_CONFIG_BACKEND_CHOICE_H

#include "plugin/registry.h"

typedef struct backend_choice {
    const char *name;
    const char *reason;
    bool wastes_gpu; /* the machine has one that is not hidden, and `reason` keeps it from use */
} backend_choice;

/* The device's backend where that works, else the processor's. */
backend_choice backend_choose(registry *plugins, pool *memory);

/* For a command that trains: fails rather than leave a GPU idle. */
th_status backend_refuse_waste(const backend_choice *choice, th_error *error);

/* The backend against which a device's is checked. */
const char *backend_reference_backend(registry *plugins);

#endif
