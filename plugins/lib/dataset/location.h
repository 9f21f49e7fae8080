/* URLs and local paths. The caller frees the texts that these make. */
#ifndef DATASETS_LOCATION_H
#define DATASETS_LOCATION_H

#include "bytes.h"

/* The length without a query. A '?' that no '=' follows belongs to a name. */
size_t location_path_bytes(const char *url);

/* Whether the part before a query has one of the suffixes of `string_ends_with`. */
bool location_ends_with(const char *url, const char *suffixes);

/* A query stays at the end. An empty `folder` is the working directory, and adds nothing. */
th_status location_join(const char *folder, const char *name, char **url, th_error *error);

/* What stands before the last segment, with the query. */
th_status location_parent(const char *url, char **folder, th_error *error);

/* For a search that tries several names, with `*outcome` TH_NOT_FOUND at first. Takes one try's
 * result, and returns whether to go on. A bucket that hides its listing denies what is absent, so a
 * denial does not end the search; where nothing is found, the first one is the outcome. */
bool location_try_next(th_status status, const th_error *refusal, th_status *outcome,
                       th_error *error);

#endif
