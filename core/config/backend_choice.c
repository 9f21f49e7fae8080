#include "config/backend_choice.h"

#include "base/gpus.h"
#include "plugin/defaults.h"

#include <internal/tpus.h>

static bool is_installed(const registry *plugins, const char *name)
{
    text_list names = registry_names(plugins, TH_KIND_BACKEND);
    bool found = text_list_has(&names, name);
    text_list_free(&names);
    return found;
}

/* As a backend's `probe`. */
static th_status try_device(registry *plugins, th_error *error)
{
    if (!is_installed(plugins, DEVICE_BACKEND))
        return th_fail(error, TH_NOT_FOUND,
                       "the backend " DEVICE_BACKEND " is not installed (its package is "
                       "trainhost-backend-" DEVICE_BACKEND ", and building it needs %s)",
                       default_packages(TH_KIND_BACKEND, DEVICE_BACKEND));
    const plugin *loaded;
    TH_TRY(registry_load(plugins, TH_KIND_BACKEND, DEVICE_BACKEND, &loaded, error));
    return loaded->backend.probe ? loaded->backend.probe(error) : TH_OK;
}

backend_choice backend_choose(registry *plugins, pool *memory)
{
    if (tpus_are_present()) /* if the backend or its library is missing, the run says so */
        return (backend_choice){TPU_BACKEND, "a TPU was found", false};
    if (gpus_are_hidden())
        return (backend_choice){DEFAULT_BACKEND, GPUS_VARIABLE " hides any GPU", false};
    th_error error;
    th_status status = try_device(plugins, &error);
    if (status == TH_OK)
        return (backend_choice){DEVICE_BACKEND, "a GPU was found", false};
    bool has_gpu = status == TH_UNSUPPORTED || gpus_are_present();
    return (backend_choice){DEFAULT_BACKEND,
                            has_gpu ? pool_keep(memory, text_copy(error.message))
                                    : "this machine has no NVIDIA GPU",
                            has_gpu};
}

th_status backend_refuse_waste(const backend_choice *choice, th_error *error)
{
    if (!choice->wastes_gpu)
        return TH_OK;
    const char *shown = getenv(GPUS_VARIABLE);
    return th_fail(error, TH_INVALID,
                   "this machine has an NVIDIA GPU, but it cannot be used: %s%s%s\n"
                   "mend that, or train on the CPU with [run] backend = cpu "
                   "(--set run.backend=cpu)",
                   choice->reason, shown ? "; " GPUS_VARIABLE " is " : "", shown ? shown : "");
}

const char *backend_reference_backend(registry *plugins)
{
    return is_installed(plugins, DEFAULT_BACKEND) ? DEFAULT_BACKEND : REFERENCE_BACKEND;
}
