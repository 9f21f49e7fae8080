#include "location.h"

size_t location_path_bytes(const char *url)
{
    const char *query = strstr(url, "://") ? strchr(url, '?') : NULL;
    return query && strchr(query, '=') ? (size_t)(query - url) : strlen(url);
}

bool location_ends_with(const char *url, const char *suffixes)
{
    char ending[32];
    size_t end = location_path_bytes(url), bytes = smaller(end, sizeof ending - 1);
    memcpy(ending, url + end - bytes, bytes);
    ending[bytes] = 0;
    return string_ends_with(ending, suffixes);
}

th_status location_join(const char *folder, const char *name, char **url, th_error *error)
{
    size_t end = location_path_bytes(folder);
    const char *slash = end == 0 || folder[end - 1] == '/' ? "" : "/";
    return string_format(url, error, "%.*s%s%s%s", (int)end, folder, slash, name, folder + end);
}

th_status location_parent(const char *url, char **folder, th_error *error)
{
    size_t end = location_path_bytes(url);
    const char *slash = memrchr(url, '/', end);
    return string_format(folder, error, "%.*s%s", slash ? (int)(slash + 1 - url) : 0, url,
                         url + end);
}

bool location_try_next(th_status status, const th_error *refusal, th_status *outcome,
                       th_error *error)
{
    if (status == TH_NOT_FOUND || (status == TH_DENIED && *outcome == TH_DENIED))
        return true;
    *outcome = status;
    if (status != TH_OK)
        *error = *refusal;
    return status == TH_DENIED;
}
