#include "artifact.h"

#include <string.h>

#define SERVED "mlflow-artifacts:"
#define PART_BYTES (64ULL << 20)
#define UPLOAD_PATIENCE 4 /* times `timeout`: a server is silent while it copies the file on */

/* The path of artifacts that the tracking server itself takes, or NULL. One with a host of its own
 * does not count: our credentials are not for that host. */
static const char *served_path(const char *uri)
{
    if (!web_starts_with(uri, SERVED "/"))
        return NULL;
    const char *path = uri + strlen(SERVED);
    size_t slashes = strspn(path, "/");
    return slashes == 2 ? NULL : path + slashes;
}

/* A file on its way into the run's artifacts. */
typedef struct artifact {
    const server *remote;
    const char *folder; /* below the server's own artifacts, escaped */
    const char *name;
    web_bytes content;
} artifact;

/* To the bucket behind the server, by the presigned URL in `grant`. Adds to `sent`. */
static th_status send_part(const web_call *call, const artifact *file, const json_t *grant,
                           uint64_t offset, json_t *sent)
{
    uint64_t left = file->content.bytes - offset;
    web_request request = {.method = "PUT",
                           .url = web_json_text(grant, "url"),
                           .body = {{(const char *)file->content.data + offset,
                                     left < PART_BYTES ? left : PART_BYTES}}};
    const char *name;
    json_t *value, *headers = json_object_get(grant, "headers");
    json_object_foreach (headers, name, value)
        web_add_header(&request, name, web_json_text(headers, name));
    web_reply *reply;
    TH_TRY(web_fetch(call, &request, &reply));
    if (!web_succeeded(reply))
        return web_fail(call, reply, "", "");
    json_array_append_new(sent, json_pack("{sI ss ss}", "part_number",
                                          (json_int_t)server_integer(grant, "part_number"), "etag",
                                          web_header_value(reply, "etag"), "url", request.url));
    return TH_OK;
}

/* Releases `body`, to which it adds the file's name. */
static th_status call_multipart(const web_call *call, const artifact *file, const char *action,
                                json_t *body, const json_t **answer)
{
    json_object_set_new(body, "path", json_string(file->name));
    const char *path = web_format(call->arena, "mlflow-artifacts/mpu/%s/%s", action, file->folder);
    return server_post(file->remote, call, path, body, answer);
}

static th_status send_in_parts(const web_call *call, const artifact *file)
{
    uint64_t count = (file->content.bytes + PART_BYTES - 1) / PART_BYTES;
    const json_t *begun;
    TH_TRY(call_multipart(call, file, "create", json_pack("{sI}", "num_parts", (json_int_t)count),
                          &begun));
    const json_t *grants = json_object_get(begun, "credentials");
    const char *id = web_json_text(begun, "upload_id");
    json_t *sent = json_array();
    th_status status = TH_OK;
    for (uint64_t index = 0; index < count && status == TH_OK; index++)
        status = send_part(call, file, json_array_get(grants, index), index * PART_BYTES, sent);
    json_t *ending = json_pack("{ss so}", "upload_id", id, "parts", sent);
    if (status == TH_OK)
        return call_multipart(call, file, "complete", ending, NULL);
    th_error cause = *call->error;
    json_object_del(ending, "parts");
    call_multipart(call, file, "abort", ending, NULL);
    *call->error = cause;
    return status;
}

static th_status upload(void *user, const char *name, const void *data, uint64_t bytes,
                        th_error *error)
{
    tracked_run *run = user;
    th_request patient = run->remote.limits;
    patient.timeout *= UPLOAD_PATIENCE;
    WEB_CALL(call, &run->remote.client, &patient, error);
    const char *served = served_path(run->artifact_uri);
    const artifact file = {&run->remote,
                           web_escape_except(call->arena, served ? served : "", "/%"),
                           name,
                           {data, bytes}};
    const char *folder = run->artifact_uri;
    if (served)
        folder = server_url(&run->remote, call->arena,
                            web_format(call->arena, "mlflow-artifacts/artifacts/%s", file.folder));
    const char *slash = web_ends_with(folder, "/") ? "" : "/";
    web_request request = {.method = "PUT",
                           .url = web_format(call->arena, "%s%s%s", folder, slash, name),
                           .body = {file.content}};
    web_add_header(&request, "content-type", "application/octet-stream");
    th_status status = server_send(&run->remote, call, request, NULL);
    if (status == TH_DENIED && served && strstr(error->message, "presigned-only"))
        return send_in_parts(call, &file);
    return status;
}

th_status artifact_send_model(tracked_run *run, th_error *error)
{
    SERVER_CALL(call, &run->remote, error);
    const th_log_files *files = run->start.files;
    const char *name = run->ending.model_file, *uri = run->artifact_uri;
    if (served_path(uri) || server_owns(&run->remote, call->arena, uri))
        return files->read(files, name, upload, run, error);
    if (!web_starts_with(uri, "s3://") && !web_starts_with(uri, "gs://"))
        return th_fail(error, TH_UNSUPPORTED,
                       "the server keeps artifacts at \"%s\", and only the server itself, s3:// "
                       "and gs:// are written to; set model = false",
                       uri);
    const char *url = web_format(call->arena, "%s/%s", uri, name);
    TH_TRY(web_arena_check(call->arena, error));
    th_status status = files->copy(files, name, url, error);
    return status == TH_RETRY ? TH_FAILED : status; /* the store has had its own retries */
}
