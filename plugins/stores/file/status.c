#include "status.h"

#include <errno.h>
#include <string.h>

bool errno_is_absent(void)
{
    return errno == ENOENT || errno == ENOTDIR;
}

th_status errno_fail(th_error *error, const char *action)
{
    if (errno_is_absent())
        return th_fail(error, TH_NOT_FOUND, "no such file");

    th_status status = TH_FAILED;
    const char *remedy = "";
    switch (errno) {
    case EACCES:
    case EPERM:
        status = TH_DENIED;
        remedy = "; check the permissions of the file and of its folders";
        break;
    case EROFS:
        status = TH_DENIED;
        remedy = "; name a writable folder, or a URL on another store";
        break;
    case EDQUOT:
        remedy = "; have the quota raised, free some space, or write elsewhere";
        break;
    case ENOSPC:
        remedy = "; the disk is full: free some space, or write elsewhere";
        break;
    case ENAMETOOLONG:
        status = TH_INVALID;
        break;
    case ENOMEM:
        status = TH_NO_MEMORY;
        break;
    case EAGAIN:
    case EINTR:
    case ESTALE:
    case ETIMEDOUT:
        status = TH_RETRY;
        break;
    default:
        break;
    }
    return th_fail(error, status, "cannot %s: %s%s", action, strerror(errno), remedy);
}

th_status file_require_regular(const struct stat *facts, th_status for_folder, th_error *error)
{
    if (S_ISREG(facts->st_mode))
        return TH_OK;
    if (S_ISDIR(facts->st_mode))
        return th_fail(error, for_folder, "is a folder, not a file");
    const char *kind = S_ISFIFO(facts->st_mode)   ? "pipe"
                       : S_ISSOCK(facts->st_mode) ? "socket"
                                                  : "device";
    return th_fail(error, TH_INVALID, "is a %s; name a regular file instead", kind);
}

th_object file_describe(const struct stat *facts)
{
    th_object object = {.size = sizeof object};
    if (S_ISDIR(facts->st_mode)) {
        object.flags = TH_OBJECT_FOLDER;
        return object;
    }
    object.bytes = facts->st_size;
    snprintf(object.version, sizeof object.version, "%ju-%jd-%jd.%09ld", (uintmax_t)facts->st_ino,
             (intmax_t)facts->st_size, (intmax_t)facts->st_mtim.tv_sec, facts->st_mtim.tv_nsec);
    return object;
}

th_status file_require_version(const struct stat *facts, const char *version, th_error *error)
{
    th_object object = file_describe(facts);
    if (strcmp(object.version, version) != 0)
        return th_fail(error, TH_CONFLICT, "has been changed by another writer");
    return TH_OK;
}
