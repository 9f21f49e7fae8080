#include "library.h"

#include <ctype.h>
#include <dlfcn.h>
#include <internal/tpus.h>
#include <signal.h>
#include <string.h>

#define PATH_VARIABLE "TPU_LIBRARY_PATH"
#define TPU_LIBRARY "libtpu.so"
#define IN_PYTHON "/lib/python3*/*-packages/libtpu/" TPU_LIBRARY
#define DEVICE_COUNT_OPTION "cpu_device_count"
#define ADVICE "set [backend.pjrt] library to a PJRT library, or [run] backend = cpu"

static library only;

th_status library_status(const PJRT_Api *api, PJRT_Error *failure, th_error *error)
{
    if (!failure)
        return TH_OK;
    PJRT_Error_Message_Args said = ARGUMENTS(Error_Message, .error = failure);
    PJRT_Error_GetCode_Args kind = ARGUMENTS(Error_GetCode, .error = failure);
    api->PJRT_Error_Message(&said);
    const bool is_full =
        !api->PJRT_Error_GetCode(&kind) && kind.code == PJRT_Error_Code_RESOURCE_EXHAUSTED;
    if (error)
        th_error_set(error, "%s: %.*s",
                     is_full ? "a device is out of memory; lower [run] microbatch" : "PJRT",
                     (int)said.message_size, said.message);
    api->PJRT_Error_Destroy(&ARGUMENTS(Error_Destroy, .error = failure));
    return is_full ? TH_NO_MEMORY : TH_FAILED;
}

/* Where pip puts it, or else its bare name, for the loader to find. */
static void find_libtpu(char path[PATH_MAX])
{
    const char *const prefixes[][2] = {{getenv("VIRTUAL_ENV"), ""},
                                       {getenv("CONDA_PREFIX"), ""},
                                       {getenv("HOME"), "/.local"},
                                       {"/usr/local", ""}};
    for (size_t i = 0; i < TH_COUNT(prefixes); i++) {
        if (!prefixes[i][0])
            continue;
        glob_t paths = {0};
        snprintf(path, PATH_MAX, "%s%s" IN_PYTHON, prefixes[i][0], prefixes[i][1]);
        const bool is_there = glob(path, 0, NULL, &paths) == 0;
        snprintf(path, PATH_MAX, "%s", is_there ? paths.gl_pathv[0] : TPU_LIBRARY);
        globfree(&paths);
        if (is_there)
            return;
    }
}

static th_status load(const char *path, th_error *error)
{
    char found[PATH_MAX];
    if (!path || !*path)
        path = getenv(PATH_VARIABLE);
    const bool is_named = path && *path;
    if (!is_named && !tpus_are_present())
        return th_fail(error, TH_UNSUPPORTED, "this machine has no TPU; " ADVICE);
    if (!is_named) {
        find_libtpu(found);
        path = found;
    }
    void *loaded = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!loaded)
        return th_fail(error, TH_UNSUPPORTED, "%s; %s" ADVICE, dlerror(),
                       is_named ? "" : "run `pip install libtpu`, or ");
    const PJRT_Api *(*get)(void);
    *(void **)&get = dlsym(loaded, "GetPjrtApi");
    if (!get)
        return th_fail(error, TH_UNSUPPORTED, "%s has no GetPjrtApi; " ADVICE, path);
    const PJRT_Api *api = get();
    if (api->pjrt_api_version.major_version != PJRT_API_MAJOR)
        return th_fail(error, TH_UNSUPPORTED, "%s has version %d of PJRT, and trainhost has %d",
                       path, api->pjrt_api_version.major_version, PJRT_API_MAJOR);
    TH_TRY(DO(api, Plugin_Initialize, error, .extension_start = NULL));
    only.api = api;
    return TH_OK;
}

static th_status describe_platform(PJRT_Client *client, th_error *error)
{
    PJRT_Client_PlatformName_Args name = ARGUMENTS(Client_PlatformName, .client = client);
    PJRT_Client_PlatformVersion_Args version = ARGUMENTS(Client_PlatformVersion, .client = client);
    TH_TRY(CALL(only.api, Client_PlatformName, &name, error));
    TH_TRY(CALL(only.api, Client_PlatformVersion, &version, error));
    only.is_cpu = name.platform_name_size == 3 && memcmp(name.platform_name, "cpu", 3) == 0;
    snprintf(only.version, sizeof only.version, "PJRT %d.%d, %.*s",
             only.api->pjrt_api_version.major_version, only.api->pjrt_api_version.minor_version,
             (int)version.platform_version_size, version.platform_version);
    for (char *letter = only.version; *letter; letter++) /* a version may have several lines */
        *letter = iscntrl((unsigned char)*letter) ? ' ' : *letter;
    return TH_OK;
}

/* `cpu_devices` is 0 but for XLA's CPU plugin, since others may refuse the option. */
static th_status create_client(int64_t cpu_devices, th_error *error)
{
    const PJRT_NamedValue option = {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                                    .name = DEVICE_COUNT_OPTION,
                                    .name_size = strlen(DEVICE_COUNT_OPTION),
                                    .type = PJRT_NamedValue_kInt64,
                                    .int64_value = cpu_devices,
                                    .value_size = 1};
    PJRT_Client_Create_Args made =
        ARGUMENTS(Client_Create, .create_options = &option, .num_options = cpu_devices > 0);
    TH_TRY(CALL(only.api, Client_Create, &made, error));
    PJRT_Client_AddressableDevices_Args own =
        ARGUMENTS(Client_AddressableDevices, .client = made.client);
    TH_TRY(CALL(only.api, Client_AddressableDevices, &own, error));
    TH_TRY(describe_platform(made.client, error));
    only.client = made.client;
    only.devices = own.addressable_devices;
    only.device_count = (uint32_t)own.num_addressable_devices;
    return TH_OK;
}

static th_status start(const char *path, int64_t devices, th_error *error)
{
    if (!only.api)
        TH_TRY(load(path, error));
    TH_TRY(create_client(0, error));
    if (!only.is_cpu || devices <= only.device_count)
        return TH_OK;
    PJRT_Client *too_small = only.client;
    only.client = NULL;
    TH_TRY(DO(only.api, Client_Destroy, error, .client = too_small));
    return create_client(devices, error);
}

/* A library may install handlers of its own, and a run would then end without a checkpoint. */
static th_status start_keeping_signals(const char *path, int64_t devices, th_error *error)
{
    static const int kept[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};
    struct sigaction before[TH_COUNT(kept)];
    for (size_t i = 0; i < TH_COUNT(kept); i++)
        sigaction(kept[i], NULL, &before[i]);
    const th_status status = start(path, devices, error);
    for (size_t i = 0; i < TH_COUNT(kept); i++)
        sigaction(kept[i], &before[i], NULL);
    return status;
}

th_status library_open(const th_options *options, const library **opened, th_error *error)
{
    const int64_t devices = th_option_integer(options, "devices");
    if (!only.client)
        TH_TRY(start_keeping_signals(th_option_text(options, "library"), devices, error));
    if (only.device_count == 0 || devices > only.device_count)
        return th_fail(error, TH_INVALID,
                       "the library offers only %u devices; check [backend.pjrt] devices",
                       only.device_count);
    *opened = &only;
    return TH_OK;
}
