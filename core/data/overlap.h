/* Whether an evaluation would score samples that training has seen. */
#ifndef CORE_DATA_OVERLAP_H
#define CORE_DATA_OVERLAP_H

#include "data/source.h"

enum overlap {
    OVERLAP_NONE,
    OVERLAP_SOME,
    OVERLAP_ALL, /* the two are the very same */
};

/* By where their shards lie; copies elsewhere go unnoticed. With OVERLAP_SOME, `*shared` is the URL
 * of something that both have. */
enum overlap overlap_find(const source *train, const source *eval, const char **shared);

#endif
