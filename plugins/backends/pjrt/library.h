/* The PJRT library, and its client. Both last as long as the process: a TPU has one owner. */
#ifndef PJRT_LIBRARY_H
#define PJRT_LIBRARY_H

#include <pjrt_c_api.h>
#include <trainhost/plugin.h>

typedef struct library {
    const PJRT_Api *api;
    PJRT_Client *client;
    PJRT_Device *const *devices; /* of this machine */
    uint32_t device_count;
    bool is_cpu;
    char version[128]; /* the platform's name and version */
} library;

/* The one that the backend's options name, with at least the devices that they ask for. */
th_status library_open(const th_options *options, const library **opened, th_error *error);

/* Frees `failure`, which is NULL for success. `error` may be NULL. */
th_status library_status(const PJRT_Api *api, PJRT_Error *failure, th_error *error);

/* The arguments of PJRT_<function>, a call with them, and both in one. */
#define ARGUMENTS(function, ...)                                                                   \
    ((PJRT_##function##_Args){.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__})
#define CALL(api, function, arguments, error)                                                      \
    library_status(api, (api)->PJRT_##function(arguments), error)
#define DO(api, function, error, ...) CALL(api, function, &ARGUMENTS(function, __VA_ARGS__), error)

#endif
