/* Whether this machine has a TPU, without loading any library. */
#ifndef INTERNAL_TPUS_H
#define INTERNAL_TPUS_H

#include "pci.h"

#define GOOGLE_VENDOR 0x1ae0

/* Google's disks and network cards have the same vendor. */
static inline bool is_tpu(const char *folder)
{
    /* v2 and v3, v4, v5p, v5e, v6e, 7x */
    static const unsigned long chips[] = {0x27, 0x5e, 0x62, 0x63, 0x6f, 0x76};
    if (pci_number(folder, "vendor") != GOOGLE_VENDOR)
        return false;
    const unsigned long device = pci_number(folder, "device");
    for (size_t i = 0; i < sizeof chips / sizeof *chips; i++)
        if (device == chips[i])
            return true;
    return false;
}

static inline bool tpus_are_present(void)
{
    return has_path(PCI_DEVICES, is_tpu);
}

#endif
