#include "pool.h"

#include <errno.h>
#include <internal/clock.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_CALLS = 8, /* by default, sshd drops logins when ten are under way */
    PARALLEL_TRANSFERS = 3,
};

typedef struct orphan {
    struct orphan *next;
    destination server;
    char path[];
} orphan;

struct session_pool {
    const th_host *host;
    ssh_settings settings;
    sem_t free_calls;
    pthread_mutex_t lock; /* guards the two lists */
    sftp_session *idle;
    orphan *orphans;
};

void pool_destroy(void *store)
{
    session_pool *pool = store;
    for (sftp_session *session; (session = pool->idle); session_close(session))
        pool->idle = session->next_idle;
    for (orphan *file; (file = pool->orphans); free(file))
        pool->orphans = file->next;
    ssh_release(&pool->settings);
    sem_destroy(&pool->free_calls);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

th_status pool_create(const th_store_context *context, void **store, th_error *error)
{
    session_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    pool->host = context->host;
    sem_init(&pool->free_calls, 0, MOST_CALLS);
    pthread_mutex_init(&pool->lock, NULL);
    context->traits->parallel_reads = context->traits->parallel_parts = PARALLEL_TRANSFERS;
    th_status status = ssh_configure(&pool->settings, context, error);
    if (status == TH_OK)
        *store = pool;
    else
        pool_destroy(pool);
    return status;
}

void pool_abandon(session_pool *pool, const destination *server, const char *path)
{
    size_t bytes = strlen(path) + 1;
    orphan *file = malloc(sizeof *file + bytes);
    if (!file)
        return; /* a sweep will find it */
    file->server = *server;
    memcpy(file->path, path, bytes);
    pthread_mutex_lock(&pool->lock);
    file->next = pool->orphans;
    pool->orphans = file;
    pthread_mutex_unlock(&pool->lock);
}

static orphan *take_orphan(session_pool *pool, const destination *server)
{
    pthread_mutex_lock(&pool->lock);
    orphan **link = &pool->orphans;
    while (*link && memcmp(&(*link)->server, server, sizeof *server) != 0)
        link = &(*link)->next;
    orphan *file = *link;
    if (file)
        *link = file->next;
    pthread_mutex_unlock(&pool->lock);
    return file;
}

static th_status remove_orphans(session_pool *pool, sftp_session *session, th_error *error)
{
    for (orphan *file; (file = take_orphan(pool, &session->server));) {
        th_status status = remote_remove(session, file->path, error);
        if (status == TH_RETRY)
            pool_abandon(pool, &file->server, file->path);
        free(file);
        if (status == TH_RETRY)
            return status;
    }
    return TH_OK;
}

static sftp_session *take_idle(session_pool *pool, const destination *server)
{
    pthread_mutex_lock(&pool->lock);
    sftp_session **link = &pool->idle;
    while (*link && memcmp(&(*link)->server, server, sizeof *server) != 0)
        link = &(*link)->next_idle;
    sftp_session *session = *link;
    if (session)
        *link = session->next_idle;
    pthread_mutex_unlock(&pool->lock);
    return session;
}

static th_status borrow(session_pool *pool, const destination *server, double timeout,
                        sftp_session **session, th_error *error)
{
    while ((*session = take_idle(pool, server))) {
        (*session)->timeout = timeout;
        if (session_is_alive(*session))
            return TH_OK;
        session_close(*session);
    }
    return session_open(&pool->settings, server, timeout, session, error);
}

static void give_back(session_pool *pool, sftp_session *session)
{
    if (session_is_alive(session)) {
        pthread_mutex_lock(&pool->lock);
        session->next_idle = pool->idle;
        pool->idle = session;
        pthread_mutex_unlock(&pool->lock);
        return;
    }
    /* What broke one has likely broken the others, and each would cost a timeout to find out. */
    for (sftp_session *other; (other = take_idle(pool, &session->server));)
        session_close(other);
    session_close(session);
}

static th_status wait_for_turn(session_pool *pool, double timeout, th_error *error)
{
    const struct timespec deadline = clock_timespec(clock_now() + fmin(timeout, 1e9));
    while (sem_clockwait(&pool->free_calls, CLOCK_MONOTONIC, &deadline) != 0)
        if (errno != EINTR)
            return th_fail(error, TH_RETRY, "all %d connections stayed busy for %g s", MOST_CALLS,
                           timeout);
    return TH_OK;
}

th_status pool_run(session_pool *pool, const th_request *request,
                   th_status (*work)(const lease *call, void *job, th_error *error), void *job,
                   th_error *error)
{
    address where;
    TH_TRY(address_parse(pool->host, request->path, &where, error));
    TH_TRY(wait_for_turn(pool, request->timeout, error));
    lease call = {.pool = pool, .host = pool->host, .path = where.path.text};
    th_status status = borrow(pool, &where.server, request->timeout, &call.session, error);
    if (status == TH_OK) {
        status = remove_orphans(pool, call.session, error);
        if (status == TH_OK)
            status = work(&call, job, error);
        give_back(pool, call.session);
    }
    sem_post(&pool->free_calls);
    return status;
}
