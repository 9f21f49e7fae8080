#include "temporary.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#define SUFFIX ".unfinished"

enum {
    KEPT_NAME_BYTES = 200, /* so that the temporary name is within NAME_MAX */
    NONCE_DIGITS = 16,
    TAIL_BYTES = 1 + NONCE_DIGITS + sizeof SUFFIX - 1,
};

th_status path_format(path_buffer *path, th_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return th_fail(error, TH_INVALID, "the path is longer than %d bytes", PATH_MAX - 1);
    return TH_OK;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

path_buffer path_folder(const char *path)
{
    path_buffer folder = {"."};
    int length = (int)(path_name(path) - path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    if (length > 0)
        snprintf(folder.text, sizeof folder.text, "%.*s", length, path);
    return folder;
}

th_status temporary_path(const char *target, path_buffer *temporary, th_error *error)
{
    uint64_t nonce;
    if (getrandom(&nonce, sizeof nonce, 0) != sizeof nonce)
        return th_fail(error, TH_FAILED, "cannot draw a temporary name: %s", strerror(errno));

    const char *name = path_name(target);
    int kept = (int)strnlen(name, KEPT_NAME_BYTES);
    while (kept > 0 && (name[kept] & 0xC0) == 0x80) /* some file systems insist on whole UTF-8 */
        kept--;
    return path_format(temporary, error, "%.*s.%.*s.%016" PRIx64 SUFFIX, (int)(name - target),
                       target, kept, name, nonce);
}

bool temporary_parse(const char *path, path_buffer *target)
{
    const char *name = path_name(path);
    int kept = (int)strlen(name) - 1 - TAIL_BYTES;
    if (name[0] != '.' || kept < 0)
        return false;
    const char *tail = name + 1 + kept;
    if (tail[0] != '.' || strspn(tail + 1, "0123456789abcdef") != NONCE_DIGITS ||
        strcmp(tail + 1 + NONCE_DIGITS, SUFFIX) != 0)
        return false;
    if (target)
        snprintf(target->text, sizeof target->text, "%.*s%.*s", (int)(name - path), path, kept,
                 name + 1);
    return true;
}

bool temporary_is_rival(const char *ours, const char *name)
{
    const char *our_name = path_name(ours);
    size_t length = strlen(our_name);
    return strlen(name) == length && strcmp(name, our_name) != 0 &&
           memcmp(name, our_name, length - TAIL_BYTES) == 0 && temporary_parse(name, NULL);
}
