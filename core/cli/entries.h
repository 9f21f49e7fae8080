/* What a URL on the command line stands for: one object, or what a folder holds. */
#ifndef CORE_CLI_ENTRIES_H
#define CORE_CLI_ENTRIES_H

#include "storage/storage.h"

/* A URL as one object, whose name is "", or as a folder's entries. */
th_status find_entries(storage *stores, const char *url, bool recursive, listing *entries,
                       th_error *error);

bool is_one_object(const listing *entries);

/* The caller frees it. */
char *entry_url(const char *url, const listed *one);

#endif
