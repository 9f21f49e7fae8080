/* The value of `transforms`: name, name(1, key=[2, 3]) ... */
#ifndef CORE_CONFIG_TRANSFORMS_H
#define CORE_CONFIG_TRANSFORMS_H

#include "config/run_config.h"

/* From a split's options. What is wrong becomes a problem of their settings. */
components transforms_read(const options *split, registry *plugins);

/* The same from a text, for which they answer. */
components transforms_parse(const char *text, const options *split, registry *plugins);

/* Those that are not random, and the others' fixed forms. */
components transforms_fixed(const components *all, const options *split, registry *plugins);

/* One spelling for equal lists, which reads back as the same. The caller frees it. */
char *transforms_canonical(const components *all);

#endif
