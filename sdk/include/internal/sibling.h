/* A plugin keeps large libraries in a second module, which it opens only when it needs them. */
#ifndef INTERNAL_SIBLING_H
#define INTERNAL_SIBLING_H

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <trainhost/base.h>

/* The second module's one exported symbol. */
#define SIBLING_EXPORT __attribute__((visibility("default")))

/* Opens `folder`/`file`, beside the calling module, for good. Any thread. The caller adds to the
 * message what to install. */
static inline th_status sibling_find(const char *folder, const char *file, const char *symbol,
                                     void **address, th_error *error)
{
    static const char in_this_module;
    Dl_info self;
    const char *slash = dladdr(&in_this_module, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (!slash)
        return th_fail(error, TH_UNSUPPORTED, "the folder of %s/%s is unknown", folder, file);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/%s/%s", (int)(slash - self.dli_fname), self.dli_fname, folder,
             file);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *address = module ? dlsym(module, symbol) : NULL;
    return *address ? TH_OK : th_fail(error, TH_UNSUPPORTED, "%s", dlerror());
}

#endif
