/* Looking for hardware in sysfs. */
#ifndef INTERNAL_PCI_H
#define INTERNAL_PCI_H

#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define PCI_DEVICES "/sys/bus/pci/devices/*"

/* A file in a device's folder; 0 where it cannot be read. */
static inline unsigned long pci_number(const char *folder, const char *name)
{
    char path[PATH_MAX], line[32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    unsigned long number = fgets(line, sizeof line, file) ? strtoul(line, NULL, 16) : 0;
    fclose(file);
    return number;
}

/* Whether a path matches the pattern and passes `test`, which may be NULL. */
static inline bool has_path(const char *pattern, bool (*test)(const char *path))
{
    glob_t paths = {0};
    bool found = false;
    if (glob(pattern, GLOB_NOSORT, NULL, &paths) == 0)
        for (size_t i = 0; i < paths.gl_pathc && !found; i++)
            found = !test || test(paths.gl_pathv[i]);
    globfree(&paths);
    return found;
}

#endif
