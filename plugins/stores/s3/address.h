/* Where a request goes. */
#ifndef S3_ADDRESS_H
#define S3_ADDRESS_H

#include "web/text.h"

/* Which of AWS's endpoints in a region. */
typedef struct address_variant {
    bool fips;
    bool dual_stack;
} address_variant;

typedef struct address_rules {
    const char *endpoint;   /* "" for AWS's own */
    const char *addressing; /* as that option */
    address_variant variant;
} address_rules;

const char *address_of_sts(web_arena *arena, address_variant variant, const char *region);

/* The canonical URL of a key, or with "" of the bucket. */
const char *address_of_key(web_arena *arena, const address_rules *rules, const char *region,
                           const char *bucket, const char *key);

#endif
