/* What the server can do, as far as its answers have shown. Any thread may use it. */
#ifndef S3_SERVER_FEATURES_H
#define S3_SERVER_FEATURES_H

#include "web/client.h"

/* In the order in which they are given up. */
enum feature {
    FEATURE_READ_CRC = 1,
    FEATURE_PUT_CRC = 2,
    FEATURE_UPLOAD_CRC = 4, /* that of the whole object, for one in parts */
    FEATURE_IF_ABSENT = 8,
    FEATURE_IF_VERSION = 16,
    FEATURE_UPLOAD_CONDITION = 32,

    FEATURE_CRCS = FEATURE_READ_CRC | FEATURE_PUT_CRC | FEATURE_UPLOAD_CRC,
    FEATURE_CONDITIONS = FEATURE_IF_ABSENT | FEATURE_IF_VERSION | FEATURE_UPLOAD_CONDITION,
};

/* A feature in none of the three sets is asked for, but not relied on. */
typedef struct features {
    atomic_uint proven;
    atomic_uint ignored;
    atomic_uint refused;       /* so it is no longer asked for */
    atomic_bool bare_versions; /* a write's If-Match must have no quotes */
    atomic_bool warned;
    pthread_mutex_t turn; /* for a write whose condition is not proven */
} features;

/* AWS itself has them all. */
void features_open(features *server, bool is_aws, bool wants_checksums);

/* Adds to `ignored` or `refused`, and warns at the first condition that is missing. */
void features_miss(features *server, const web_call *call, atomic_uint *set, unsigned missing);

#endif
