#include "transfer.h"

#include "delay.h"

#include <internal/clock.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define HEAD_LIMIT (256 << 10)
#define TEXT_LIMIT (32 << 20) /* a page of a thousand escaped keys is a tenth of this */
#define ERROR_LIMIT (64 << 10)
#define SOCKET_BUFFER_BYTES (512L << 10)
#define LOCAL_CONNECT_MILLISECONDS 2000L

struct reply_header {
    struct reply_header *next;
    web_header header;
};

struct web_reply {
    web_client *client;
    web_arena arena;
    web_connection *connection; /* NULL once the transfer has ended */
    CURLcode result;
    char reason[CURL_ERROR_SIZE];
    const char *origin;

    struct curl_slist *sent_headers;
    web_bytes unsent[3];
    curl_off_t sent_bytes; /* of the body, as far as the socket has taken it */
    uint64_t received_bytes;

    long tunnel_status; /* a proxy's answer to CONNECT, or 0 */
    int status;
    struct reply_header *headers;
    size_t head_bytes;
    const char *location;

    /* Of the body's bytes, those before the window are dropped, those in it are copied to
     * `window`, and those after it wait in `held`, which starts at `position`. */
    uint64_t position;
    uint64_t window_start;
    uint64_t window_end;
    char *window;
    web_buffer held;
};

void web_add_header(web_request *request, const char *name, const char *value)
{
    if (*value && request->header_count < WEB_MAX_HEADERS)
        request->headers[request->header_count++] = (web_header){name, value};
}

void web_add_range(web_arena *arena, web_request *request, uint64_t offset, uint64_t bytes)
{
    web_add_header(request, "range",
                   web_format(arena, "bytes=%" PRIu64 "-%" PRIu64, offset, offset + bytes - 1));
}

void web_set_body(web_request *request, const char *type, const char *text)
{
    web_add_header(request, "content-type", type);
    request->body[0] = (web_bytes){text, strlen(text)};
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static size_t give_body(char *buffer, size_t size, size_t count, void *user)
{
    web_reply *reply = user;
    size_t given = 0;
    for (size_t i = 0; i < TH_COUNT(reply->unsent); i++) {
        web_bytes *piece = &reply->unsent[i];
        size_t bytes = least(piece->bytes, size * count - given);
        if (bytes == 0)
            continue;
        memcpy(buffer + given, piece->data, bytes);
        *piece = (web_bytes){(const char *)piece->data + bytes, piece->bytes - bytes};
        given += bytes;
    }
    return given;
}

/* When a kept socket dies before the reply, libcurl quietly sends the request again on a new one.
 * A write may have taken effect by then, and the host must know that it was repeated. */
static int forbid_resending(void *transfer, curl_socket_t socket, curlsocktype purpose)
{
    (void)socket, (void)purpose;
    long sent = 0;
    curl_easy_getinfo(transfer, CURLINFO_REQUEST_SIZE, &sent);
    return sent > 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

static size_t take_header(char *line, size_t size, size_t count, void *user)
{
    web_reply *reply = user;
    size_t bytes = size * count;
    reply->received_bytes += bytes;
    reply->head_bytes += bytes;
    if (reply->head_bytes > HEAD_LIMIT)
        return 0;
    const char *colon = memchr(line, ':', bytes);
    if (bytes > 5 && memcmp(line, "HTTP/", 5) == 0) {
        reply->headers = NULL; /* they were an interim reply's */
    } else if (colon) {
        struct reply_header *entry = web_allocate(&reply->arena, sizeof *entry);
        if (!entry)
            return 0;
        const char *name = web_copy(&reply->arena, line, colon - line);
        const char *value = web_trim(&reply->arena, colon + 1, line + bytes - colon - 1);
        const char *earlier = web_header_value(reply, name);
        if (*earlier)
            value = web_format(&reply->arena, "%s, %s", earlier, value);
        *entry = (struct reply_header){reply->headers, {name, value}};
        reply->headers = entry;
    }
    return bytes;
}

/* Takes those of the bytes at `position` that lie before the window's end; returns how many. */
static size_t fill_window(web_reply *reply, const char *data, size_t bytes)
{
    if (reply->position >= reply->window_end)
        return 0;
    uint64_t end = least(reply->position + bytes, reply->window_end);
    uint64_t start = reply->position > reply->window_start ? reply->position : reply->window_start;
    if (start < end)
        memcpy(reply->window + (start - reply->window_start), data + (start - reply->position),
               end - start);
    size_t taken = end - reply->position;
    reply->position = end;
    return taken;
}

static size_t take_body(char *data, size_t size, size_t count, void *user)
{
    web_reply *reply = user;
    size_t bytes = size * count;
    reply->received_bytes += bytes;
    size_t taken = fill_window(reply, data, bytes);
    if (taken < bytes && !web_append(&reply->held, data + taken, bytes - taken))
        reply->arena.failed = true;
    return reply->arena.failed ? 0 : bytes;
}

static void send_header(web_reply *reply, const char *line)
{
    struct curl_slist *longer = curl_slist_append(reply->sent_headers, line);
    if (longer)
        reply->sent_headers = longer;
    else
        reply->arena.failed = true;
}

static th_status set_headers(const web_call *call, const web_request *request, web_reply *reply)
{
    for (uint32_t i = 0; i < request->header_count; i++) {
        const web_header *header = &request->headers[i];
        if (strpbrk(header->value, "\r\n"))
            return th_fail(call->error, TH_INVALID,
                           "the value for the header %s holds a line break; check the settings "
                           "and the credentials",
                           header->name);
        send_header(reply, web_format(&reply->arena, "%s: %s", header->name, header->value));
    }
    /* The empty one stops libcurl's own, and spares an upload a round trip. */
    send_header(reply, request->asks_first ? "Expect: 100-continue" : "Expect:");
    curl_easy_setopt(reply->connection->transfer, CURLOPT_HTTPHEADER, reply->sent_headers);
    return web_arena_check(&reply->arena, call->error);
}

static void set_method(const web_request *request, web_reply *reply)
{
    CURL *transfer = reply->connection->transfer;
    curl_easy_setopt(transfer, CURLOPT_NOBODY, (long)web_equal(request->method, "HEAD"));
    curl_easy_setopt(transfer, CURLOPT_CUSTOMREQUEST, request->method);
    if (!web_equal(request->method, "PUT") && !web_equal(request->method, "POST"))
        return;
    curl_off_t bytes = 0;
    for (size_t i = 0; i < TH_COUNT(reply->unsent); i++) {
        reply->unsent[i] = request->body[i];
        bytes += (curl_off_t)request->body[i].bytes;
    }
    curl_easy_setopt(transfer, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(transfer, CURLOPT_INFILESIZE_LARGE, bytes);
    curl_easy_setopt(transfer, CURLOPT_UPLOAD_BUFFERSIZE, SOCKET_BUFFER_BYTES);
    curl_easy_setopt(transfer, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(transfer, CURLOPT_READDATA, reply);
    curl_easy_setopt(transfer, CURLOPT_SOCKOPTFUNCTION, forbid_resending);
    curl_easy_setopt(transfer, CURLOPT_SOCKOPTDATA, transfer);
}

static void set_transport(const web_request *request, web_reply *reply)
{
    CURL *transfer = reply->connection->transfer;
    curl_easy_setopt(transfer, CURLOPT_URL, request->url);
    curl_easy_setopt(transfer, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(transfer, CURLOPT_USERAGENT, "trainhost");
    /* Parallel transfers are faster on a socket each than as streams on one. */
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(transfer, CURLOPT_BUFFERSIZE, SOCKET_BUFFER_BYTES);
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, reply->reason);
    curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(transfer, CURLOPT_HEADERDATA, reply);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, reply);
    if (*reply->client->ca_bundle) {
        curl_easy_setopt(transfer, CURLOPT_CAINFO, reply->client->ca_bundle);
        curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
    }
    if (request->local) {
        curl_easy_setopt(transfer, CURLOPT_NOPROXY, "*");
        curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, LOCAL_CONNECT_MILLISECONDS);
    }
}

static void end_transfer(web_reply *reply)
{
    if (reply->connection)
        web_connection_return(reply->client, reply->connection);
    reply->connection = NULL;
}

void web_reply_free(void *resource)
{
    web_reply *reply = resource;
    end_transfer(reply);
    curl_slist_free_all(reply->sent_headers);
    free(reply->held.data);
    web_arena_free(&reply->arena);
    free(reply);
}

/* libcurl does not tell a name that does not exist from a name server that is down. */
static bool host_is_unknown(web_reply *reply)
{
    struct addrinfo *addresses = NULL;
    const char *host = web_url_part(&reply->arena, reply->origin, CURLUPART_HOST);
    int failure = getaddrinfo(host, NULL, NULL, &addresses);
    if (!failure)
        freeaddrinfo(addresses);
    return failure == EAI_NONAME;
}

/* libcurl has one code for all three. */
static const char *remedy_for_certificate(const web_call *call, const char *reason)
{
    if (strstr(reason, "has expired") || strstr(reason, "not yet valid"))
        return "check this machine's clock, or have the certificate renewed";
    if (strstr(reason, "subject name"))
        return "reach the server by a name that the certificate has";
    return web_format(call->arena, "if a private authority signed it, set ca_bundle in %s",
                      call->client->section);
}

static th_status transport_failure(const web_call *call, web_reply *reply)
{
    TH_TRY(web_arena_check(&reply->arena, call->error));
    const char *reason = web_either(reply->reason, curl_easy_strerror(reply->result));
    const char *section = call->client->section;
    if (reply->tunnel_status == 403 || reply->tunnel_status == 407)
        return th_fail(call->error, TH_DENIED, "the proxy answers HTTP %ld for %s; %s",
                       reply->tunnel_status, reply->origin,
                       reply->tunnel_status == 407
                           ? WEB_PROXY_LOGIN_REMEDY
                           : "have it allow that host, or list the host in no_proxy");
    if (reply->result == CURLE_PEER_FAILED_VERIFICATION)
        return th_fail(call->error, TH_DENIED, "the certificate of %s is not trusted (%s); %s",
                       reply->origin, reason, remedy_for_certificate(call, reason));
    if (reply->result == CURLE_SSL_CACERT_BADFILE)
        return th_fail(call->error, TH_INVALID, "%s; set ca_bundle in %s to a PEM file", reason,
                       section);
    if (reply->result == CURLE_SSL_CONNECT_ERROR && strstr(reason, "wrong version number"))
        return th_fail(call->error, TH_INVALID, "%s does not speak TLS; try http://",
                       reply->origin);
    if (reply->result == CURLE_COULDNT_RESOLVE_HOST && !call->client->answered &&
        host_is_unknown(reply))
        return th_fail(call->error, TH_INVALID, "%s is no known host; check the URL and %s",
                       reply->origin, section);
    if (reply->result == CURLE_ABORTED_BY_CALLBACK || reply->result == CURLE_SEND_FAIL_REWIND)
        reason = "the connection closed before the reply";
    else if (reply->head_bytes > HEAD_LIMIT)
        reason = "the reply's headers never end";
    return th_fail(call->error, TH_RETRY, "%s: %s", reply->origin, reason);
}

/* Does the work that needs no waiting. */
static void advance(web_reply *reply)
{
    const web_connection *connection = reply->connection;
    int count;
    long status = 0;
    CURLMcode failure = curl_multi_perform(connection->driver, &count);
    curl_easy_getinfo(connection->transfer, CURLINFO_RESPONSE_CODE, &status);
    reply->status = (int)status;
    curl_easy_getinfo(connection->transfer, CURLINFO_SIZE_UPLOAD_T, &reply->sent_bytes);
    const CURLMsg *message = curl_multi_info_read(connection->driver, &count);
    if (!failure && !message)
        return;
    reply->result = failure ? CURLE_FAILED_INIT : message->data.result;
    curl_easy_getinfo(connection->transfer, CURLINFO_HTTP_CONNECTCODE, &reply->tunnel_status);
    const char *location = NULL;
    curl_easy_getinfo(connection->transfer, CURLINFO_REDIRECT_URL, &location);
    if (location)
        reply->location = web_format(&reply->arena, "%s", location);
    end_transfer(reply);
}

/* Drives the transfer until the window is full and `held_bytes` more are held, or it ends. */
static th_status receive(const web_call *call, web_reply *reply, size_t held_bytes)
{
    double timeout = call->request->timeout;
    double progressed = clock_now();
    for (bool first = true; reply->position < reply->window_end || reply->held.bytes < held_bytes;
         first = false) {
        if (!reply->connection)
            return reply->result == CURLE_OK ? TH_OK : transport_failure(call, reply);
        if (call->client->cancelled && *call->client->cancelled)
            return th_fail(call->error, TH_FAILED, "%s has not answered yet", reply->origin);
        if (!first)
            curl_multi_poll(reply->connection->driver, NULL, 0, 100, NULL);
        uint64_t traffic = reply->sent_bytes + reply->received_bytes;
        advance(reply);
        if (reply->sent_bytes + reply->received_bytes != traffic)
            progressed = clock_now();
        if (reply->connection && timeout > 0 && clock_now() - progressed > timeout)
            return th_fail(call->error, TH_RETRY, "%s made no progress for %g s", reply->origin,
                           timeout);
    }
    return TH_OK;
}

static th_status set_origin(const web_call *call, const char *url, web_reply *reply)
{
    web_arena *arena = &reply->arena;
    const char *scheme = web_url_part(arena, url, CURLUPART_SCHEME);
    const char *port = web_url_part(arena, url, CURLUPART_PORT);
    reply->origin = web_format(arena, "%s://%s%s%s", scheme,
                               web_url_part(arena, url, CURLUPART_HOST), *port ? ":" : "", port);
    TH_TRY(web_arena_check(arena, call->error));
    if (!web_equal(scheme, "http") && !web_equal(scheme, "https"))
        return th_fail(call->error, TH_INVALID, "the address is not an http:// or https:// URL");
    return TH_OK;
}

static void pass_on_delay(const th_request *request, const web_reply *reply)
{
    if (!request->delay_retry || reply->status < 400)
        return;
    double seconds =
        reply->status == 429 ? web_rate_limit_delay(web_header_value(reply, "ratelimit")) : 0;
    if (seconds == 0)
        seconds = web_retry_after_delay(web_header_value(reply, "retry-after"),
                                        web_header_value(reply, "date"));
    request->delay_retry(request, seconds);
}

th_status web_open(const web_call *call, const web_request *request, web_reply **opened)
{
    web_reply *reply = web_own(call->arena, calloc(1, sizeof *reply), web_reply_free);
    TH_TRY(web_arena_check(call->arena, call->error));
    *opened = reply;
    reply->client = call->client;
    reply->location = "";
    TH_TRY(set_origin(call, request->url, reply));
    reply->connection = web_connection_take(call->client);
    if (!reply->connection)
        return th_fail(call->error, TH_NO_MEMORY, "out of memory");
    TH_TRY(set_headers(call, request, reply));
    set_method(request, reply);
    set_transport(request, reply);
    if (curl_multi_add_handle(reply->connection->driver, reply->connection->transfer) != CURLM_OK)
        return th_fail(call->error, TH_NO_MEMORY, "out of memory");

    TH_TRY(receive(call, reply, 1));
    if (web_succeeded(reply))
        return TH_OK;
    pass_on_delay(call->request, reply);
    TH_TRY(receive(call, reply, ERROR_LIMIT));
    end_transfer(reply);
    return TH_OK;
}

th_status web_collect(const web_call *call, web_reply *reply)
{
    TH_TRY(receive(call, reply, TEXT_LIMIT));
    if (reply->held.bytes >= TEXT_LIMIT)
        return th_fail(call->error, TH_FAILED, "%s sends more than %d MiB where little is due",
                       reply->origin, TEXT_LIMIT >> 20);
    return TH_OK;
}

th_status web_fetch(const web_call *call, const web_request *request, web_reply **reply)
{
    TH_TRY(web_open(call, request, reply));
    return web_collect(call, *reply);
}

static th_status receive_window(const web_call *call, web_reply *reply, uint64_t start,
                                uint64_t end, void *window)
{
    reply->window_start = start;
    reply->window_end = end;
    reply->window = window;
    size_t taken = fill_window(reply, web_body(reply), reply->held.bytes);
    if (taken > 0) {
        reply->held.bytes -= taken;
        memmove(reply->held.data, reply->held.data + taken, reply->held.bytes + 1);
    }
    th_status status = receive(call, reply, 0);
    reply->window_end = 0;
    return status;
}

th_status web_read(const web_call *call, web_reply *reply, uint64_t offset, uint64_t bytes,
                   void *buffer)
{
    TH_TRY(receive_window(call, reply, offset, offset + bytes, buffer));
    if (reply->position < offset + bytes)
        return th_fail(call->error, TH_RETRY, "the reply of %s ends %" PRIu64 " bytes early",
                       reply->origin, offset + bytes - reply->position);
    return TH_OK;
}

th_status web_drain(const web_call *call, web_reply *reply)
{
    return receive_window(call, reply, UINT64_MAX, UINT64_MAX, NULL);
}

int web_status(const web_reply *reply)
{
    return reply->status;
}

bool web_succeeded(const web_reply *reply)
{
    return reply->status / 100 == 2;
}

const char *web_header_value(const web_reply *reply, const char *name)
{
    for (const struct reply_header *entry = reply->headers; entry; entry = entry->next)
        if (strcasecmp(entry->header.name, name) == 0)
            return entry->header.value;
    return "";
}

const char *web_location(const web_reply *reply)
{
    return reply->location;
}

const char *web_origin(const web_reply *reply)
{
    return reply->origin;
}

const char *web_body(const web_reply *reply)
{
    return reply->held.data ? reply->held.data : "";
}

size_t web_body_bytes(const web_reply *reply)
{
    return reply->held.bytes;
}

uint64_t web_position(const web_reply *reply)
{
    return reply->position;
}
