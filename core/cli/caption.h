/* A sample's target in a few words, for a preview. */
#ifndef CORE_CLI_CAPTION_H
#define CORE_CLI_CAPTION_H

#include "data/split.h"

/* In ASCII: accents are dropped, and any other letter is a '?'. `target` is one row of a batch's.
 * The caller frees the text. */
char *caption_write(const split *data, const void *target);

#endif
