#include "config/url.h"

#include "base/secret.h"
#include "plugin/defaults.h"

#include <ctype.h>

#define SCHEME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-._"

size_t url_scheme_bytes(const char *url)
{
    size_t bytes = strspn(url, SCHEME_LETTERS);
    return isalpha((unsigned char)*url) && text_after(url + bytes, "://") ? bytes : 0;
}

char *url_store(const char *url)
{
    char *scheme = text_lower(text_slice(url, url_scheme_bytes(url)));
    char *name = text_copy(*scheme ? default_store_name(scheme) : LOCAL_STORE);
    free(scheme);
    return name;
}

char *url_path(const char *url)
{
    size_t scheme = url_scheme_bytes(url);
    const char *home = getenv("HOME");
    if (home && text_after(url, "~/"))
        return text_format("%s%s", home, url + 1);
    return text_copy(scheme ? url + scheme + 3 : url);
}

th_status url_check(const char *url, th_error *error)
{
    size_t bytes = strspn(url, SCHEME_LETTERS);
    secret_add_urls(url);
    if (!*url)
        return th_fail(error, TH_INVALID, "a path is empty");
    if (text_equal(url, "-"))
        return th_fail(error, TH_INVALID,
                       "-: only `store cp` takes that for standard input or output; write ./- for "
                       "a file of that name");
    if (bytes && !url_scheme_bytes(url) && text_after(url + bytes, ":/"))
        return th_fail(error, TH_INVALID,
                       "%s: write %.*s:// for a store, or start a local path with ./", url,
                       (int)bytes, url);
    return TH_OK;
}

/* The length without a query or a fragment. */
static size_t path_end(const char *url)
{
    return url_scheme_bytes(url) ? (size_t)(secret_find_query(url) - url) : strlen(url);
}

/* The same without closing slashes, but for those of "://". */
static size_t trimmed_end(const char *url)
{
    size_t scheme = url_scheme_bytes(url);
    size_t end = path_end(url);
    while (end > (scheme ? scheme + 3 : 0) && url[end - 1] == '/')
        end--;
    return end;
}

char *url_join(const char *folder, const char *name)
{
    return text_format("%.*s/%s%s", (int)trimmed_end(folder), folder, name,
                       folder + path_end(folder));
}

static size_t name_start(const char *url)
{
    const char *slash = memrchr(url, '/', trimmed_end(url));
    return slash ? (size_t)(slash + 1 - url) : 0;
}

char *url_name(const char *url)
{
    return text_slice(url + name_start(url), trimmed_end(url) - name_start(url));
}

char *url_parent(const char *url)
{
    size_t start = name_start(url);
    return start ? text_format("%.*s%s", (int)start, url, url + path_end(url)) : text_copy("./");
}

bool url_name_is_safe(const char *name)
{
    for (const char *segment = name;; segment += strcspn(segment, "/") + 1) {
        size_t bytes = strcspn(segment, "/");
        if (bytes == 0 || (bytes <= 2 && strspn(segment, ".") == bytes))
            return false;
        if (!segment[bytes])
            return true;
    }
}
