#include "base/gpus.h"

#include "base/text.h"

#include <internal/pci.h>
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

static bool is_nvidia_gpu(const char *folder)
{
    return pci_number(folder, "vendor") == NVIDIA_VENDOR &&
           pci_number(folder, "class") >> 16 == DISPLAY_CLASS;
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
           (!container_goes_without() && has_path(PCI_DEVICES, is_nvidia_gpu));
}
