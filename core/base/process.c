#include "base/process.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIELDS_TO_START 19 /* in /proc/PID/stat, from the state to the time of the start */

/* Empty where it cannot be read. */
static void read_line(const char *path, char *line, int bytes)
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, bytes, file))
        *line = 0;
    if (file)
        fclose(file);
}

phrase process_boot(void)
{
    char line[64];
    read_line("/proc/sys/kernel/random/boot_id", line, sizeof line);
    phrase boot;
    snprintf(boot.text, sizeof boot.text, "%s", text_trim(line));
    return boot;
}

/* "BOOT/PID_NAMESPACE/", within which a process id has a meaning; empty where that is unknown. */
static phrase own_place(void)
{
    const phrase boot = process_boot();
    struct stat space;
    phrase place = {""};
    if (*boot.text && stat("/proc/self/ns/pid", &space) == 0)
        snprintf(place.text, sizeof place.text, "%.64s/%lu/", boot.text,
                 (unsigned long)space.st_ino);
    return place;
}

/* In ticks since the boot; 0 where it is unknown, and -1 for a zombie. */
static long long start_of(long id)
{
    char path[64], line[1024];
    snprintf(path, sizeof path, "/proc/%ld/stat", id);
    read_line(path, line, sizeof line);
    const char *field = strrchr(line, ')');
    if (field && text_after(field, ") Z"))
        return -1;
    for (int i = 0; field && i <= FIELDS_TO_START; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoll(field, NULL, 10) : 0;
}

phrase process_describe(void)
{
    phrase text;
    snprintf(text.text, sizeof text.text, "%.100s%d/%lld", own_place().text, getpid(),
             start_of(getpid()));
    return text;
}

bool process_has_ended(const char *described)
{
    const phrase place = own_place();
    const char *rest = described && *place.text ? text_after(described, place.text) : NULL;
    char *slash = NULL;
    long id = rest ? strtol(rest, &slash, 10) : 0;
    if (id <= 0 || id > INT32_MAX || *slash != '/')
        return false;
    if (kill((pid_t)id, 0) != 0 && errno == ESRCH)
        return true;
    long long start = start_of(id);
    return start && start != strtoll(slash + 1, NULL, 10);
}
