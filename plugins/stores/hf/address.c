#include "address.h"

#include "web/client.h"

#include <string.h>

#define FORMS "write hf://OWNER/NAME[@REVISION]/PATH, or hf://datasets/OWNER/NAME[@REVISION]/PATH"

/* Moves `*text` past a part of a repository's name; false where it is none. */
static bool skip_name(const char **text)
{
    size_t bytes = strspn(*text, WEB_ALPHANUMERIC "-._");
    bool is_name = bytes > strspn(*text, ".");
    *text += bytes;
    return is_name;
}

/* Two kinds of revision keep their slashes; any other has them as %2F. */
static size_t revision_bytes(const char *text)
{
    size_t start = web_starts_with(text, "refs/pr/")        ? strlen("refs/pr/")
                   : web_starts_with(text, "refs/convert/") ? strlen("refs/convert/")
                                                            : 0;
    return start + strcspn(text + start, "/");
}

th_status address_parse(web_arena *arena, const char *text, hf_address *address, th_error *error)
{
    bool has_type = web_starts_with(text, "datasets/") || web_starts_with(text, "spaces/");
    if (web_starts_with(text, "models/"))
        text += strlen("models/");
    const char *rest = has_type ? strchr(text, '/') + 1 : text;
    if (!skip_name(&rest) || *rest++ != '/' || !skip_name(&rest) || !strchr("@/", *rest))
        return th_fail(error, TH_INVALID, "names no repository; " FORMS);
    *address = (hf_address){web_copy(arena, text, (size_t)(rest - text)), !has_type, "main", ""};
    if (*rest == '@') {
        size_t bytes = revision_bytes(++rest);
        address->revision = web_unescape_path(arena, web_copy(arena, rest, bytes));
        rest += bytes;
    }
    address->path = rest + (*rest == '/');
    TH_TRY(web_arena_check(arena, error));
    if (web_consists_of(address->revision, "."))
        return th_fail(error, TH_INVALID, "names no revision after the @; " FORMS);
    return web_refuse_dot_segments(arena, address->path, error);
}

const char *address_api(web_arena *arena, const hf_address *address)
{
    return web_format(arena, "/api/%s%s", address->is_model ? "models/" : "", address->repository);
}
