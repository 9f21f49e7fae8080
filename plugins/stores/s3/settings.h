/* What an option, the environment and the profile say, in that order. No network is touched. */
#ifndef S3_SETTINGS_H
#define S3_SETTINGS_H

#include "address.h"
#include "web/client.h"

typedef struct s3_settings {
    const char *profile;
    const char *region; /* a first guess, unless the option names it */
    address_rules address;
    const char *sts_endpoint;
    const char *encryption; /* these two may be "" */
    const char *kms_key;
} s3_settings;

/* The texts are in the client's arena. It also sets the client's `ca_bundle`. */
th_status settings_read(s3_settings *settings, web_client *client, const th_options *options,
                        th_error *error);

bool settings_is_region(const char *text);

#endif
