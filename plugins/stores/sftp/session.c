#include "session.h"

#include <endian.h>
#include <errno.h>
#include <internal/clock.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    PROTOCOL_VERSION = 3,
    HEADER_BYTES = 5, /* after the length: a type and an id */
    LARGEST_CHUNK_BYTES = 255 * 1024,
};

static const char *const extension_names[EXTENSION_COUNT] = {
    [EXTENSION_POSIX_RENAME] = "posix-rename@openssh.com",
    [EXTENSION_HARDLINK] = "hardlink@openssh.com",
    [EXTENSION_FSYNC] = "fsync@openssh.com",
    [EXTENSION_LIMITS] = "limits@openssh.com",
};

static void disconnect(sftp_session *session)
{
    if (session->ssh)
        child_stop(session->ssh, &(th_error){0});
    session->ssh = NULL;
}

th_status session_fail_protocol(sftp_session *session, th_error *error)
{
    disconnect(session);
    return th_fail(error, TH_FAILED,
                   "the server's reply is not SFTP version 3; if the account's shell prints "
                   "something at login, silence it");
}

static th_status wait_for(sftp_session *session, short events, th_error *error)
{
    struct pollfd watch = {.fd = child_socket(session->ssh), .events = events};
    double deadline = clock_now() + session->timeout;
    for (double left; (left = deadline - clock_now()) > 0;)
        if (poll(&watch, 1, (int)ceil(fmin(left, 3600) * 1000)) > 0)
            return TH_OK;
    disconnect(session);
    return th_fail(error, TH_RETRY, "%s made no progress for %g s", session->server.host,
                   session->timeout);
}

/* Moves all the bytes: out for POLLOUT, in for POLLIN. */
static th_status move_bytes(sftp_session *session, short direction, void *data, size_t bytes,
                            th_error *error)
{
    if (!session->ssh)
        return th_fail(error, TH_RETRY, "the connection was lost");
    int socket = child_socket(session->ssh);
    for (size_t done = 0; done < bytes;) {
        char *rest = (char *)data + done;
        ssize_t moved = direction == POLLOUT
                            ? send(socket, rest, bytes - done, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recv(socket, rest, bytes - done, MSG_DONTWAIT);
        if (moved > 0) {
            done += moved;
        } else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
            TH_TRY(wait_for(session, direction, error));
        } else {
            child_process *ended = session->ssh;
            session->ssh = NULL;
            return ssh_explain_end(session->settings, ended, error);
        }
    }
    return TH_OK;
}

static void add_bytes(sftp_session *session, const void *data, size_t bytes)
{
    memcpy(session->request + session->request_bytes, data, bytes);
    session->request_bytes += bytes;
}

void request_add_u32(sftp_session *session, uint32_t value)
{
    add_bytes(session, &(uint32_t){htobe32(value)}, sizeof value);
}

void request_add_u64(sftp_session *session, uint64_t value)
{
    add_bytes(session, &(uint64_t){htobe64(value)}, sizeof value);
}

void request_add_string(sftp_session *session, const void *data, size_t bytes)
{
    request_add_u32(session, bytes);
    add_bytes(session, data, bytes);
}

void request_begin(sftp_session *session, enum packet_type type)
{
    session->request_bytes = sizeof(uint32_t); /* room for the length */
    add_bytes(session, &(uint8_t){type}, 1);
    request_add_u32(session, type == PACKET_INIT ? PROTOCOL_VERSION : ++session->request_id);
}

void request_begin_extension(sftp_session *session, enum extension extension)
{
    request_begin(session, PACKET_EXTENDED);
    request_add_string(session, extension_names[extension], strlen(extension_names[extension]));
}

th_status request_send(sftp_session *session, const void *tail, size_t bytes, th_error *error)
{
    uint32_t length = htobe32(session->request_bytes - sizeof length + bytes);
    memcpy(session->request, &length, sizeof length);
    TH_TRY(move_bytes(session, POLLOUT, session->request, session->request_bytes, error));
    return move_bytes(session, POLLOUT, (void *)tail, bytes, error);
}

static const uint8_t *take_bytes(reply_packet *reply, size_t bytes)
{
    static const uint8_t zeros[sizeof(uint64_t)];
    reply->overrun |= bytes > (size_t)(reply->end - reply->next);
    if (reply->overrun)
        return zeros;
    reply->next += bytes;
    return reply->next - bytes;
}

uint32_t reply_take_u32(reply_packet *reply)
{
    uint32_t value;
    memcpy(&value, take_bytes(reply, sizeof value), sizeof value);
    return be32toh(value);
}

uint64_t reply_take_u64(reply_packet *reply)
{
    uint64_t high = reply_take_u32(reply);
    return high << 32 | reply_take_u32(reply);
}

const char *reply_take_string(reply_packet *reply, uint32_t *bytes)
{
    *bytes = reply_take_u32(reply);
    const uint8_t *data = take_bytes(reply, *bytes);
    if (reply->overrun)
        *bytes = 0;
    return (const char *)data;
}

th_status reply_receive(sftp_session *session, th_error *error)
{
    uint32_t length = 0;
    TH_TRY(move_bytes(session, POLLIN, &length, sizeof length, error));
    length = be32toh(length);
    if (length < HEADER_BYTES || length > sizeof session->reply_bytes)
        return session_fail_protocol(session, error);
    uint8_t *bytes = session->reply_bytes;
    TH_TRY(move_bytes(session, POLLIN, bytes, length, error));
    session->reply = (reply_packet){.type = bytes[0], .next = bytes + 1, .end = bytes + length};
    session->reply.id = reply_take_u32(&session->reply);
    return TH_OK;
}

th_status request_exchange(sftp_session *session, th_error *error)
{
    TH_TRY(request_send(session, NULL, 0, error));
    do
        TH_TRY(reply_receive(session, error));
    while (session->reply.id != session->request_id);
    return TH_OK;
}

static void note_extensions(sftp_session *session)
{
    reply_packet *reply = &session->reply;
    while (reply->next < reply->end && !reply->overrun) {
        uint32_t bytes, ignored;
        const char *name = reply_take_string(reply, &bytes);
        reply_take_string(reply, &ignored);
        for (int index = 0; index < EXTENSION_COUNT; index++)
            session->offers[index] |= strlen(extension_names[index]) == bytes &&
                                      memcmp(extension_names[index], name, bytes) == 0;
    }
}

static th_status agree_on_chunk(sftp_session *session, th_error *error)
{
    session->chunk_bytes = SAFE_CHUNK_BYTES;
    if (!session->offers[EXTENSION_LIMITS])
        return TH_OK;
    request_begin_extension(session, EXTENSION_LIMITS);
    TH_TRY(request_exchange(session, error));
    if (session->reply.type != PACKET_EXTENDED_REPLY)
        return TH_OK;
    reply_take_u64(&session->reply); /* the longest packet */
    uint64_t read = reply_take_u64(&session->reply), write = reply_take_u64(&session->reply);
    uint64_t both = read < write ? read : write;
    if (both > 0)
        session->chunk_bytes = both < LARGEST_CHUNK_BYTES ? both : LARGEST_CHUNK_BYTES;
    return TH_OK;
}

static th_status connect_and_greet(sftp_session *session, th_error *error)
{
    TH_TRY(ssh_start(session->settings, &session->server, &session->ssh, error));
    request_begin(session, PACKET_INIT);
    TH_TRY(request_send(session, NULL, 0, error));
    TH_TRY(reply_receive(session, error));
    if (session->reply.type != PACKET_VERSION || session->reply.id != PROTOCOL_VERSION)
        return session_fail_protocol(session, error);
    session->settings->answered = true;
    note_extensions(session);
    return agree_on_chunk(session, error);
}

th_status session_open(ssh_settings *settings, const destination *server, double timeout,
                       sftp_session **opened, th_error *error)
{
    sftp_session *session = calloc(1, sizeof *session);
    if (!session)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    session->settings = settings;
    session->server = *server;
    session->timeout = timeout;
    th_status status = connect_and_greet(session, error);
    if (status == TH_OK)
        *opened = session;
    else
        session_close(session);
    return status;
}

void session_close(sftp_session *session)
{
    disconnect(session);
    free(session);
}

bool session_is_alive(const sftp_session *session)
{
    return session->ssh &&
           poll(&(struct pollfd){.fd = child_socket(session->ssh), .events = POLLRDHUP}, 1, 0) <= 0;
}
