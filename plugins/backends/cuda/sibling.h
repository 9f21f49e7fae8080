/* A plugin that needs NVIDIA's libraries is a small module that opens a second one when it is used.
 * So a machine without a GPU never maps those libraries, which are large. */
#ifndef CUDA_SIBLING_H
#define CUDA_SIBLING_H

#include <internal/sibling.h>

/* Opens cuda/`file`, beside the calling module, for good. */
static inline th_status sibling_load(const char *file, const char *symbol, const void **table,
                                     th_error *error)
{
    if (sibling_find("cuda", file, symbol, (void **)table, error) != TH_OK)
        return th_fail(error, TH_UNSUPPORTED,
                       "%s; install the NVIDIA libraries that trainhost was built with, or add "
                       "their folder to LD_LIBRARY_PATH",
                       error->message);
    return TH_OK;
}

#endif
