#include "machine.h"

#include <fnmatch.h>

/* Azure's vendor and product are those of any Hyper-V guest; only its asset tag is its own. */
static const struct sign {
    const char *file;
    const char *pattern;
    web_cloud cloud;
} signs[] = {
    {"sys_vendor", "Amazon EC2", WEB_CLOUD_EC2},
    {"bios_version", "*.amazon", WEB_CLOUD_EC2}, /* the older instances, on Xen */
    {"product_name", "Google Compute Engine", WEB_CLOUD_GCE},
    {"product_name", "Google", WEB_CLOUD_GCE},
    {"chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77", WEB_CLOUD_AZURE},
};

web_cloud web_machine_cloud(web_arena *arena)
{
    for (size_t i = 0; i < TH_COUNT(signs); i++) {
        const char *path = web_format(arena, "/sys/class/dmi/id/%s", signs[i].file);
        const char *text;
        th_error unreadable;
        if (web_read_file(arena, path, &text, &unreadable) == TH_OK &&
            fnmatch(signs[i].pattern, text, 0) == 0)
            return signs[i].cloud;
    }
    return WEB_CLOUD_NONE;
}
