#include "token.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

static bool is_turned_off(void)
{
    static const char *const yes[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; i < TH_COUNT(yes); i++)
        if (strcasecmp(web_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"), yes[i]) == 0)
            return true;
    return false;
}

static const char *find_file(web_arena *arena)
{
    const char *cache = web_either(web_variable("XDG_CACHE_HOME"), "~/.cache");
    const char *home =
        web_either(web_variable("HF_HOME"), web_format(arena, "%s/huggingface", cache));
    const char *path =
        web_either(web_variable("HF_TOKEN_PATH"), web_format(arena, "%s/token", home));
    return web_starts_with(path, "~/") ? web_format(arena, "%s%s", web_variable("HOME"), path + 1)
                                       : path;
}

th_status token_obtain(const web_call *call, web_credentials *fresh)
{
    static const char *const variables[] = {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"};
    if (is_turned_off())
        return TH_OK;
    for (size_t i = 0; i < TH_COUNT(variables); i++) {
        const char *value = web_variable(variables[i]);
        fresh->token = web_trim(call->arena, value, strlen(value));
        fresh->source = variables[i];
        if (*fresh->token)
            return TH_OK;
    }
    fresh->source = find_file(call->arena);
    return access(fresh->source, F_OK) == 0
               ? web_read_file(call->arena, fresh->source, &fresh->token, call->error)
               : TH_OK;
}
