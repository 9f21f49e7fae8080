/* Brace patterns as a shell, and so the webdataset library, expands them. */
#ifndef DATASETS_BRACES_H
#define DATASETS_BRACES_H

#include "bytes.h"

/* Adds the pattern's texts to `into`, and refuses to let that hold more than `limit` of them, or
 * more than MOST_NAME_BYTES. */
th_status braces_expand(const char *pattern, int64_t limit, string_list *into, th_error *error);

#endif
