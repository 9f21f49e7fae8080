#include "exchange.h"

#include "aws/signature.h"

#include <string.h>

#define LONGEST_KEY 1024
#define LARGE_BODY_BYTES (1 << 20)
#define CHECKSUM_REMEDY "if the server computes CRC-32C wrongly, set checksums = false"

/* Where the code says more than the HTTP status does. */
static const struct verdict {
    const char *code;
    th_status status;
    const char *remedy;
} verdicts[] = {
    {"NoSuchKey", TH_NOT_FOUND, ""},
    {"NoSuchUpload", TH_NOT_FOUND, ""},
    {"InvalidPart", TH_NOT_FOUND, ""},
    {"NoSuchBucket", TH_INVALID, "check the bucket's name, and the endpoint"},
    {"InvalidBucketName", TH_INVALID, "check the bucket's name"},
    {"XMinioInvalidObjectName", TH_INVALID, "choose another name"},
    {"AuthorizationHeaderMalformed", TH_INVALID, "check the region"},
    {"InvalidRegion", TH_INVALID, "check the region"},
    {"InvalidRegionName", TH_INVALID, "check the region"},
    {"RequestTimeTooSkewed", TH_DENIED, "set this machine's clock"},
    {"AccountProblem", TH_DENIED, "ask the provider about the account"},
    {"AllAccessDisabled", TH_DENIED,
     "check the bucket's name, or ask the provider about the account"},
    {"InvalidObjectState", TH_FAILED, "restore the object from its archive"},
    {"PreconditionFailed", TH_CONFLICT, ""},
    {"InvalidRange", TH_CONFLICT, ""},
    {"ConditionalRequestConflict", TH_RETRY, ""},
    {"OperationAborted", TH_RETRY, ""},
    {"RequestTimeout", TH_RETRY, ""},
    {"SlowDown", TH_RETRY, ""},
    {"Throttling", TH_RETRY, ""},
    {"ThrottlingException", TH_RETRY, ""},
    {"KMS.ThrottlingException", TH_RETRY, ""},
    {"IncompleteBody", TH_RETRY, ""},
    {"BadDigest", TH_RETRY, CHECKSUM_REMEDY},
    {"XAmzContentChecksumMismatch", TH_RETRY, CHECKSUM_REMEDY},
    {"XAmzContentSHA256Mismatch", TH_RETRY, ""},
};

static const char *const expiry_codes[] = {"ExpiredToken", "TokenRefreshRequired", NULL};
static const char *const wrong_key_codes[] = {"InvalidAccessKeyId", "SignatureDoesNotMatch",
                                              "InvalidToken", "InvalidTokenId", NULL};

static const struct verdict *find_verdict(const char *code)
{
    for (size_t i = 0; i < TH_COUNT(verdicts); i++)
        if (web_equal(code, verdicts[i].code))
            return &verdicts[i];
    return NULL;
}

th_status exchange_begin(const web_call *call, const char *method, exchange *operation)
{
    *operation = (exchange){.request = {.method = method}, .query = "", .code = ""};
    TH_TRY(web_split_path(call, &operation->bucket, &operation->key));
    if (strlen(operation->key) > LONGEST_KEY)
        return th_fail(call->error, TH_INVALID, "a key has at most %d bytes", LONGEST_KEY);
    return TH_OK;
}

void exchange_add_parameter(const web_call *call, exchange *operation, const char *name,
                            const char *value)
{
    if (*value)
        operation->query =
            web_format(call->arena, "%s%s%s=%s", operation->query, *operation->query ? "&" : "",
                       name, web_escape(call->arena, value));
}

void exchange_offer(exchange *operation, unsigned feature, const char *name, const char *value)
{
    optional_header *place = operation->optional;
    while (place->feature && place < operation->optional + TH_COUNT(operation->optional) - 1)
        place++;
    *place = (optional_header){feature, {name, value}};
}

void exchange_add_encryption(const web_call *call, exchange *operation)
{
    const s3_settings *settings = &store_of(call)->settings;
    web_add_header(&operation->request, "x-amz-server-side-encryption", settings->encryption);
    web_add_header(&operation->request, "x-amz-server-side-encryption-aws-kms-key-id",
                   settings->kms_key);
}

static web_request make_request(const web_call *call, const exchange *operation, const char *region)
{
    const s3_store *store = store_of(call);
    web_request request = operation->request;
    request.url = address_of_key(call->arena, &store->settings.address, region, operation->bucket,
                                 operation->key);
    if (*operation->query)
        request.url = web_format(call->arena, "%s?%s", request.url, operation->query);
    for (size_t i = 0; i < TH_COUNT(operation->optional); i++) {
        const optional_header *one = &operation->optional[i];
        if (one->feature & ~operation->left_out)
            web_add_header(&request, one->header.name, one->header.value);
    }
    if (operation->crc_feature & store->features.proven & ~operation->left_out)
        web_add_header(&request, AWS_BODY_HASH, "UNSIGNED-PAYLOAD");
    if (th_option_integer(store->options, "requester_pays"))
        web_add_header(&request, "x-amz-request-payer", "requester");
    return request;
}

static th_status send_once(const web_call *call, exchange *operation,
                           const web_credentials *credentials, const char *region)
{
    web_arena *arena = call->arena;
    web_request request = make_request(call, operation, region);
    aws_sign(arena, &request, credentials, region, "s3");
    /* S3 refuses by the head and hangs up, and a send that fails then hides the reason. */
    request.asks_first = request.body[0].bytes >= LARGE_BODY_BYTES;

    web_reply *reply;
    operation->reply = NULL;
    operation->code = "";
    TH_TRY(web_open(call, &request, &reply));
    bool is_content = web_succeeded(reply) && web_equal(request.method, "GET") && *operation->key;
    if (!is_content)
        TH_TRY(web_collect(call, reply));
    operation->reply = reply;
    operation->document = NULL;
    if (operation->expects && web_succeeded(reply))
        operation->document = xml_parse(arena, web_body(reply), operation->expects);
    if (!operation->document && !is_content) {
        operation->document = xml_parse(arena, web_body(reply), "Error");
        operation->code = xml_text(operation->document, "Code");
    }
    return web_arena_check(arena, call->error);
}

static const char *named_region(const exchange *operation)
{
    const char *region = web_either(web_header_value(operation->reply, "x-amz-bucket-region"),
                                    xml_text(operation->document, "Region"));
    return settings_is_region(region) ? region : "";
}

/* Sets `right` to the bucket's region if the reply says that it is not the one used, else to "". */
static th_status find_right_region(const web_call *call, const exchange *operation,
                                   const web_credentials *credentials, const char *used,
                                   const char **right)
{
    int status = web_status(operation->reply);
    bool redirected = status == 301 || status == 307 ||
                      web_equal(operation->code, "IllegalLocationConstraintException");
    *right = redirected || status == 400 ? named_region(operation) : "";
    if (redirected && !**right) {
        exchange probe = {{.method = "HEAD"}, .bucket = operation->bucket, .key = "", .query = ""};
        TH_TRY(send_once(call, &probe, credentials, used));
        *right = named_region(&probe);
    }
    if (web_equal(*right, used))
        *right = "";
    return TH_OK;
}

/* A region in the options is a choice, perhaps the site's; any other is only a first guess. */
static th_status send_to_region(const web_call *call, exchange *operation,
                                const web_credentials *credentials)
{
    s3_store *store = store_of(call);
    const char *region = store_bucket_region(store, operation->bucket);
    const char *right;
    TH_TRY(send_once(call, operation, credentials, region));
    TH_TRY(find_right_region(call, operation, credentials, region, &right));
    if (!*right)
        return TH_OK;
    if (th_option_is_set(store->options, "region"))
        return th_fail(call->error, TH_INVALID,
                       "the bucket is in the region %s, not %s; in %s set region = %s, or leave "
                       "region out",
                       right, region, call->client->section, right);
    store_learn_region(store, operation->bucket, right);
    return send_once(call, operation, credentials, right);
}

/* What a 2xx lacks if it is not S3's own; NULL where all is well. */
static const char *find_lack(const exchange *operation)
{
    const web_reply *reply = operation->reply;
    if (operation->expects)
        return operation->document ? NULL : "S3's XML";
    bool is_stored_page =
        *web_header_value(reply, "x-amz-request-id") || web_names_page(operation->key);
    if (web_equal(operation->request.method, "DELETE"))
        return web_body_bytes(reply) == 0 ? NULL : "S3's answer";
    if (!*web_header_value(reply, "etag") || (web_is_page(reply) && !is_stored_page))
        return "S3's answer";
    return NULL;
}

/* Servers name the header that they do not know, or say only that one is not implemented. */
bool exchange_is_unsupported(const exchange *operation)
{
    static const char *const vague[] = {"InvalidArgument", "InvalidRequest", "MalformedXML", NULL};
    static const char *const topics[] = {"checksum", "crc32", "if-match", "if-none-match"};
    const web_reply *reply = operation->reply;
    if (!reply)
        return false;
    if (web_status(reply) == 501 || web_equal(operation->code, "NotImplemented"))
        return true;
    if (web_status(reply) != 400 || find_verdict(operation->code))
        return false;
    for (size_t i = 0; i < TH_COUNT(topics); i++)
        if (strcasestr(web_body(reply), topics[i]))
            return true;
    return web_is_one_of(operation->code, vague);
}

/* S3 does not say which of these it is. */
static const char *hint_for_denial(const web_call *call, const exchange *operation)
{
    const s3_store *store = store_of(call);
    bool reads = web_equal(operation->request.method, "GET");
    bool writes = !reads && !web_equal(operation->request.method, "DELETE");
    bool may_pay = reads && !th_option_integer(store->options, "requester_pays");
    return web_format(
        call->arena, "%s%s%s",
        reads && *operation->key ? "; without s3:ListBucket, a missing object is denied too" : "",
        may_pay ? "; a requester-pays bucket needs requester_pays = true" : "",
        writes && !*store->settings.encryption ? "; a policy that demands encryption needs sse"
                                               : "");
}

static const char *remedy_for_status(const web_call *call, const exchange *operation,
                                     const web_credentials *credentials)
{
    const char *section = call->client->section;
    th_status status = web_classify(operation->reply);
    if (web_starts_with(operation->code, "KMS.") ||
        strstr(xml_text(operation->document, "Message"), " kms:"))
        return "check the bucket's KMS key, and who may use it";
    if (status == TH_DENIED && web_is_page(operation->reply))
        return web_format(call->arena, "check the endpoint in %s, and any proxy on the way",
                          section);
    if (status == TH_DENIED)
        return web_format(call->arena, "check what the bucket allows to %s%s",
                          *credentials->id ? credentials->source : "anonymous users",
                          hint_for_denial(call, operation));
    if (status == TH_RETRY || status == TH_CONFLICT)
        return "";
    if (!*operation->code || web_status(operation->reply) / 100 == 3)
        return web_format(call->arena, "check the endpoint and the region in %s", section);
    return "";
}

static th_status refuse(const web_call *call, const exchange *operation,
                        const web_credentials *credentials)
{
    const char *code = operation->code;
    const char *detail = "";
    if (*code)
        detail = web_format(call->arena, "%s: %s", code, xml_text(operation->document, "Message"));
    const char *answer = web_describe(call, operation->reply, detail);
    const struct verdict *verdict = find_verdict(code);
    if (verdict)
        return th_fail(call->error, verdict->status, "%s%s%s", answer, *verdict->remedy ? "; " : "",
                       verdict->remedy);
    if (web_is_one_of(code, wrong_key_codes))
        return th_fail(call->error, TH_DENIED, "%s; check %s", answer, credentials->source);
    if (web_is_one_of(code, expiry_codes)) /* an issuer may be late with the next ones */
        return th_fail(call->error, credentials->expires ? TH_RETRY : TH_DENIED,
                       "%s; renew the credentials of %s", answer, credentials->source);
    if (web_succeeded(operation->reply))
        return th_fail(call->error, web_equal(code, "AccessDenied") ? TH_DENIED : TH_RETRY, "%s",
                       answer);
    if (web_status(operation->reply) == 404 && !*code && call->client->answered)
        return th_fail(call->error, TH_RETRY, "%s, which is not S3's own", answer);
    return web_fail(call, operation->reply, detail,
                    remedy_for_status(call, operation, credentials));
}

th_status exchange_try(const web_call *call, exchange *operation)
{
    web_refresher *refresher = &store_of(call)->refresher;
    web_credentials credentials;
    TH_TRY(web_refresher_get(refresher, call, &credentials));
    TH_TRY(send_to_region(call, operation, &credentials));
    if (web_is_one_of(operation->code, expiry_codes) ||
        web_is_one_of(operation->code, wrong_key_codes)) {
        bool changed;
        TH_TRY(web_refresher_replace(refresher, call, &credentials, &changed));
        if (changed)
            TH_TRY(send_to_region(call, operation, &credentials));
    }

    if (*operation->code)
        call->client->answered = true;
    if (*operation->code || !web_succeeded(operation->reply))
        return refuse(call, operation, &credentials);
    const char *lack = find_lack(operation);
    if (lack)
        return web_fail_foreign(call, operation->reply, lack);
    call->client->answered = true;
    return TH_OK;
}

th_status exchange_run(const web_call *call, exchange *operation)
{
    features *server = &store_of(call)->features;
    const unsigned refused = server->refused;
    operation->left_out = refused;
    th_status status = exchange_try(call, operation);
    if (status == TH_OK || !exchange_is_unsupported(operation))
        return status;

    unsigned offered = 0;
    for (size_t i = 0; i < TH_COUNT(operation->optional); i++)
        offered |= operation->optional[i].feature & ~refused;
    const th_error refusal = *call->error;
    /* Each subset, in the order of the features. Only a success shows which one is lacking. */
    for (unsigned subset = offered & -offered; subset; subset = (subset - offered) & offered) {
        exchange plainer = *operation;
        plainer.left_out = refused | subset;
        th_status result = exchange_try(call, &plainer);
        if (result == TH_OK)
            features_miss(server, call, &server->refused, subset);
        if (result == TH_OK || !exchange_is_unsupported(&plainer)) {
            *operation = plainer;
            return result;
        }
    }
    *call->error = refusal;
    return status;
}
