/* Results, errors and arrays: what every kind of plugin shares. */
#ifndef TRAINHOST_BASE_H
#define TRAINHOST_BASE_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* The oldest SDK whose host is to run the plugin. What a later one has added is declared only where
 * this is raised, before the include or with -D. */
#ifndef TH_TARGET_SDK
#define TH_TARGET_SDK 1
#endif

typedef int32_t th_status;

enum th_status_code {
    TH_OK = 0,
    TH_FAILED = 1,      /* trying again will not help, and no code below fits */
    TH_INVALID = 2,     /* the user's settings are wrong */
    TH_NOT_FOUND = 3,   /* definitely absent, which is not the same as unreachable */
    TH_DENIED = 4,      /* no credentials, wrong ones, or no permission */
    TH_CONFLICT = 5,    /* a condition on an object's version does not hold */
    TH_RETRY = 6,       /* the same call may succeed later */
    TH_DAMAGED = 7,     /* the bytes are not what their format or checksum promises */
    TH_UNSUPPORTED = 8, /* this plugin cannot do that */
    TH_NO_MEMORY = 9,
};

/* Says what went wrong, where, and what to do. The caller owns it and never passes NULL. */
typedef struct th_error {
    char message[2048];
} th_error;

#define TH_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

TH_PRINTF(2, 3) static inline void th_error_set(th_error *error, const char *format, ...)
{
    th_error fresh; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
}

/* return th_fail(error, TH_DAMAGED, "%s: ends early", url); */
#define th_fail(error, status, ...) (th_error_set(error, __VA_ARGS__), (th_status)(status))

/* Returns from the calling function when `call` fails. */
#define TH_TRY(call)                                                                               \
    do {                                                                                           \
        th_status th_tried = (call);                                                               \
        if (th_tried != TH_OK)                                                                     \
            return th_tried;                                                                       \
    } while (0)

#define TH_COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum th_type {
    TH_FLOAT32 = 1,
    TH_INT64 = 2,
    TH_UINT8 = 3,
};

#define TH_MAX_RANK 6

/* Dense and row-major. Rank 0 is one value; dimensions past the rank are 0. */
typedef struct th_shape {
    uint32_t type; /* enum th_type */
    uint32_t rank;
    int64_t dims[TH_MAX_RANK];
} th_shape;

static inline int64_t th_shape_count(const th_shape *shape)
{
    int64_t count = 1;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        count *= shape->dims[axis];
    return count;
}

static inline int64_t th_shape_bytes(const th_shape *shape)
{
    return th_shape_count(shape) * (shape->type == TH_INT64 ? 8 : shape->type == TH_UINT8 ? 1 : 4);
}

enum th_form {
    TH_FORM_TENSOR = 0,  /* reaches the model as it is */
    TH_FORM_IMAGE = 1,   /* [H, W, C], bytes or floats; reaches the model as floats [C, H, W] */
    TH_FORM_ENCODED = 2, /* the bytes of an image file, which the host has decoded first */
};

/* A part of one sample. `data` is aligned for its type. */
typedef struct th_array {
    th_shape shape;
    uint32_t form; /* enum th_form */
    uint32_t reserved;
    const void *data;
} th_array;

#endif
