/* The profiles in AWS's shared config and credentials files. */
#ifndef S3_PROFILE_H
#define S3_PROFILE_H

#include "web/text.h"

typedef struct profile {
    const char *name;
    bool exists;
    struct profile_entry *entries;
} profile;

/* A missing file holds no profile. Where both files set a key, the credentials file wins. */
th_status profile_load(web_arena *arena, const char *name, profile *loaded, th_error *error);

/* The [services NAME] that a profile names; empty where it names none. */
th_status profile_load_services(web_arena *arena, const profile *owner, profile *loaded,
                                th_error *error);

/* "" where it is not set. A key that is indented below another is "OUTER.INNER". */
const char *profile_value(const profile *loaded, const char *key);

/* Whether the value is from the credentials file. */
bool profile_has_in_credentials(const profile *loaded, const char *key);

/* The variable AWS_KEY, or else the profile's key. */
const char *profile_setting(const profile *loaded, const char *variable);

#endif
