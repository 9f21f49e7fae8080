/* A URL is scheme://path; anything else is a local path. The caller frees what is `char *`. */
#ifndef CORE_CONFIG_URL_H
#define CORE_CONFIG_URL_H

#include "base/text.h"

/* The length of the scheme, or 0 for a local path. */
size_t url_scheme_bytes(const char *url);

/* The name of the store instance that serves it. */
char *url_store(const char *url);

/* What follows "://", or the local path, with a leading "~/" as the home folder. */
char *url_path(const char *url);

/* Refuses what would silently become a local path, such as s3:/bucket. From here on, no message
 * shows the URL's secrets. */
th_status url_check(const char *url, th_error *error);

/* A query stays at the end. With an empty name, the folder with a closing '/'. */
char *url_join(const char *folder, const char *name);

/* The last segment, without a query, and what stands before it. */
char *url_name(const char *url);
char *url_parent(const char *url);

/* Whether the name is relative and stays below the folder that it is joined to. */
bool url_name_is_safe(const char *name);

/* Whether it is not a local file's. */
static inline bool url_is_remote(const char *url)
{
    return url_scheme_bytes(url) && !text_after(url, "file:");
}

#endif
