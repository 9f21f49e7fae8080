#include "refusal.h"

#include "credentials.h"

#include <string.h>

#define WRITE_ELSEWHERE                                                                            \
    "a run replaces and removes blobs, so write to a container without immutability policies"
#define LOG_IN "the container is missing or not public; check its name, or give credentials"

static const struct known_code {
    const char *code;
    th_status status;
    const char *remedy;
} known_codes[] = {
    {"BlobNotFound", TH_NOT_FOUND, ""},
    {"BlobAlreadyExists", TH_CONFLICT, ""},
    {"ConditionNotMet", TH_CONFLICT, ""},
    {"InvalidRange", TH_CONFLICT, ""},
    {"Md5Mismatch", TH_RETRY, ""},
    {"InvalidBlockList", TH_NOT_FOUND, ""}, /* another write of the blob has discarded our blocks */
    {"ContainerNotFound", TH_INVALID, "check the container's name, and the account"},
    {"InvalidResourceName", TH_INVALID, "check the container's name"},
    {"ResourceNotFound", TH_DENIED, LOG_IN},
    {"NoAuthenticationInformation", TH_DENIED, LOG_IN},
    {"PublicAccessNotPermitted", TH_DENIED, LOG_IN},
    {"AuthorizationFailure", TH_DENIED, "check that the account's firewall admits this machine"},
    {"KeyBasedAuthenticationNotPermitted", TH_DENIED,
     "the account takes no keys; use an identity, or `az login`"},
    {"BlobArchived", TH_FAILED, "move the blob out of the archive tier first"},
    {"BlobImmutableDueToPolicy", TH_DENIED, WRITE_ELSEWHERE},
    {"BlobImmutableDueToLegalHold", TH_DENIED, WRITE_ELSEWHERE},
    {"LeaseIdMissing", TH_FAILED, "another program holds a lease on the blob"},
    {"InvalidBlobOrBlock", TH_FAILED,
     "the blob has blocks from another program; write a small file in its place first"},
};

/* The message's further lines name the request and the time. */
static const char *detail_of(const web_call *call, const exchange *operation)
{
    const char *message =
        xml_text(xml_parse(call->arena, web_body(operation->reply), "Error"), "Message");
    if (!*operation->code || !*message)
        return operation->code;
    return web_format(call->arena, "%s: %.*s", operation->code, (int)strcspn(message, "\n"),
                      message);
}

static const char *remedy_for_denial(const web_call *call, const exchange *operation)
{
    const web_credentials *used = &operation->credentials;
    if (!*operation->code)
        return web_format(call->arena, "check the endpoint in %s, and any proxy on the way",
                          call->client->section);
    if (web_equal(used->id, CREDENTIALS_KEY))
        return web_format(call->arena,
                          "check %s, the account's name \"%s\", and this machine's clock",
                          used->source, store_of(call)->account.name);
    if (web_equal(used->id, CREDENTIALS_SAS))
        return web_format(call->arena,
                          "%s may have expired, be for another container, or lack a permission: "
                          "reading needs rl, and output rwdl",
                          used->source);
    if (web_status(operation->reply) == 401)
        return web_format(call->arena, "check that %s is of the account's tenant", used->source);
    return web_format(call->arena,
                      "%s needs the role Storage Blob Data Reader, or Contributor to write",
                      used->source);
}

th_status refusal_explain(const web_call *call, const exchange *operation)
{
    const web_reply *reply = operation->reply;
    const char *detail = detail_of(call, operation);
    for (const struct known_code *known = known_codes; known < known_codes + TH_COUNT(known_codes);
         known++)
        if (web_equal(known->code, operation->code))
            return th_fail(call->error, known->status, "%s%s%s", web_describe(call, reply, detail),
                           *known->remedy ? "; " : "", known->remedy);
    if (web_status(reply) == 404 && !*operation->code) /* a gateway's */
        return web_fail_foreign(call, reply, "the Blob service's answer");
    return web_fail(call, reply, detail,
                    web_classify(reply) == TH_DENIED ? remedy_for_denial(call, operation) : "");
}
