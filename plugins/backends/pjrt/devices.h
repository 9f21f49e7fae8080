/* The devices of one backend: copying to and from them, and running a module on all at once. */
#ifndef PJRT_DEVICES_H
#define PJRT_DEVICES_H

#include "hlo.h"
#include "library.h"

typedef struct devices {
    const library *from;
    PJRT_Device *const *each; /* by replica */
    uint32_t count;
    PJRT_Event *last_run[TH_MAX_DEVICES]; /* NULL once it has been waited for */
} devices;

/* `data` is free again when it returns. */
th_status devices_upload(const devices *on, uint32_t replica, hlo_type type, const void *data,
                         PJRT_Buffer **made, th_error *error);

/* Begins to copy floats to the host, in PyTorch's order whatever the device's layout. */
th_status devices_download(const devices *on, PJRT_Buffer *buffer, const th_shape *shape,
                           float *values, PJRT_Event **done, th_error *error);

/* Waits for those that are not NULL, and frees and clears them, also after a failure. */
th_status devices_await(const devices *on, PJRT_Event **events, size_t count, th_error *error);

/* Frees and clears those that are not NULL. Work that still uses them goes on. */
void devices_release(const devices *on, PJRT_Buffer **buffers, size_t count);

/* `work_bytes` is what a run takes on each device, beside its arguments and results. */
th_status devices_compile(const devices *on, const char *text, PJRT_LoadedExecutable **made,
                          uint64_t *work_bytes, th_error *error);

/* Does not wait. Both lists hold one replica's buffers after the other's. */
th_status devices_run(devices *on, PJRT_LoadedExecutable *executable, PJRT_Buffer *const *arguments,
                      size_t argument_count, PJRT_Buffer **results, size_t result_count,
                      th_error *error);

/* Until the last run has ended. */
th_status devices_wait(devices *on, th_error *error);

#endif
