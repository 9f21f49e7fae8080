/* Whoever includes this links libutf8proc, as the core and lib_dataset do. */
#ifndef INTERNAL_UNICODE_H
#define INTERNAL_UNICODE_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* The text in Unicode's composed form (NFC), which is one for all ways to store the same letters:
 * macOS writes an accent apart from its letter, and other systems do not. What is not UTF-8 stays
 * as it is. The caller frees it; NULL where memory is lacking. */
static inline char *unicode_composed(const char *text)
{
    char *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)text);
    return composed ? composed : strdup(text);
}

/* Whether two names are the same but for their form. */
static inline bool unicode_equal(const char *one, const char *other)
{
    if (strcmp(one, other) == 0)
        return true;
    char *first = unicode_composed(one), *second = unicode_composed(other);
    bool same = first && second && strcmp(first, second) == 0;
    free(first);
    free(second);
    return same;
}

#endif
