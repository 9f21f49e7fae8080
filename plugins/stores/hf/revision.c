#include "revision.h"

#include "web/json.h"

#include <string.h>

static bool is_commit(const char *text)
{
    return strlen(text) == 40 && web_consists_of(text, "0123456789abcdef");
}

static th_status ask_and_pin(const web_call *call, const hf_address *address, const char *name)
{
    exchange asking = {.address = *address, .commit = "", .request = {.method = "GET"}};
    /* The whole answer names every file, and a data set may have very many. */
    const char *url =
        web_format(call->arena, "%s%s/revision/%s%s", store_of(call)->endpoint,
                   address_api(call->arena, address), web_escape(call->arena, address->revision),
                   address->is_model ? "" : "?expand=sha");
    TH_TRY(exchange_open(call, &asking, url));
    if (!web_succeeded(asking.reply))
        return exchange_refuse(call, &asking);
    TH_TRY(web_collect(call, asking.reply));
    const char *commit = web_json_text(web_json_parse(call->arena, web_body(asking.reply)), "sha");
    TH_TRY(web_arena_check(call->arena, call->error));
    if (!is_commit(commit))
        return web_fail_foreign(call, asking.reply, "the repository's commit");
    call->client->answered = true;
    call->request->pin(call->request, name, commit);
    return TH_OK;
}

th_status revision_begin(const web_call *call, const char *method, exchange *operation)
{
    const th_request *request = call->request;
    const hf_address *address = &operation->address;
    *operation = (exchange){.request = {.method = method}};
    TH_TRY(address_parse(call->arena, request->path, &operation->address, call->error));
    operation->commit = address->revision;
    if (is_commit(address->revision))
        return TH_OK;

    const char *name = web_format(call->arena, "%s@%s", address->repository,
                                  web_escape_except(call->arena, address->revision, "/"));
    if (!request->pin(request, name, NULL)) {
        pthread_mutex_lock(&store_of(call)->pinning);
        th_status status =
            request->pin(request, name, NULL) ? TH_OK : ask_and_pin(call, address, name);
        pthread_mutex_unlock(&store_of(call)->pinning);
        TH_TRY(status);
    }
    operation->commit = request->pin(request, name, NULL);
    if (!operation->commit || !is_commit(operation->commit))
        return th_fail(call->error, TH_FAILED,
                       "the run's record of %s is no commit; name one with @COMMIT", name);
    return TH_OK;
}
