#include "base/gpus.h"

#include "base/text.h"

#include <glob.h>
#include <strings.h>

#define NVIDIA_VENDOR 0x10de
#define DISPLAY_CLASS 0x03 /* PCI's, which also has the GPUs without a display */

/* The usual ways to say so; the last is Slurm's. */
bool gpus_are_hidden(void)
{
    const char *list = getenv(GPUS_VARIABLE);
    return list && (!list[strspn(list, " ")] || *list == '-' || strcasecmp(list, "none") == 0 ||
                    text_equal(list, "NoDevFiles"));
}

/* 0 where it cannot be read. */
static unsigned long read_number(const char *folder, const char *name)
{
    char *path = text_format("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return 0;
    char line[32];
    unsigned long number = fgets(line, sizeof line, file) ? strtoul(line, NULL, 16) : 0;
    fclose(file);
    return number;
}

static bool is_nvidia_gpu(const char *folder)
{
    return read_number(folder, "vendor") == NVIDIA_VENDOR &&
           read_number(folder, "class") >> 16 == DISPLAY_CLASS;
}

/* Whether a path matches the pattern and passes `test`, which may be NULL. */
static bool has_path(const char *pattern, bool (*test)(const char *path))
{
    glob_t paths = {0};
    bool found = false;
    if (glob(pattern, GLOB_NOSORT, NULL, &paths) == 0)
        for (size_t i = 0; i < paths.gl_pathc && !found; i++)
            found = !test || test(paths.gl_pathv[i]);
    globfree(&paths);
    return found;
}

/* A container sees its host's PCI devices. NVIDIA's toolkit may also set "void" in one that has
 * been given GPUs, which then has their files in /dev. */
static bool container_goes_without(void)
{
    const char *given = getenv("NVIDIA_VISIBLE_DEVICES");
    return given && (!*given || text_equal(given, "void") || text_equal(given, "none"));
}

bool gpus_are_present(void)
{
    return has_path("/dev/nvidia[0-9]*", NULL) || has_path("/usr/lib/wsl/lib/libcuda.so.1", NULL) ||
           (!container_goes_without() && has_path("/sys/bus/pci/devices/*", is_nvidia_gpu));
}
