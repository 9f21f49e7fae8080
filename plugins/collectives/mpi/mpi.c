/* The ranks over MPI. Every call is non-blocking and polled, which is what gives it a deadline. */
#include <internal/clock.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <trainhost/plugin.h>

#define MOST_BYTES_A_CALL (UINT64_C(1) << 28) /* MPI counts in ints */

/* A bucket is summed in pieces, a few at a time. Within one machine a small piece stays in the
 * processor's cache, with the buffer that MPI allocates for it; a network wants few large ones. */
#define PIECE_FLOATS_NEAR (INT64_C(1) << 17)
#define PIECE_FLOATS_FAR (INT64_C(1) << 21)
#define PIECES_UNDER_WAY 4

/* A wait polls without a pause for this long, and then sleeps between polls. A sum moves only while
 * it is polled; the other calls are small, and wait for a rank that has a use for the core. */
#define EAGER_SUM_SECONDS 0.05
#define EAGER_SECONDS 0.001
#define LONGEST_NAP_SECONDS 0.002

typedef struct piece {
    float *values;
    int count;
    MPI_Request request;
} piece;

/* An alarm spreads along a binary tree. Each rank sends one message to each of its neighbours
 * there, at the latest when it ends, so that none is left unmatched. */
#define MOST_NEIGHBOURS 3

typedef struct grapevine {
    int count;
    int neighbours[MOST_NEIGHBOURS];
    MPI_Request requests[2 * MOST_NEIGHBOURS]; /* what comes from each, then what goes */
    char heard[MOST_NEIGHBOURS][TH_ALARM_BYTES];
    char told[TH_ALARM_BYTES];
    bool has_told;
} grapevine;

typedef struct world {
    grapevine alarms;
    double timeout;
    _Atomic bool is_cancelled;
    int64_t piece_floats;
    piece *pieces; /* since the last wait, in the order in which every rank starts them */
    size_t capacity;
    size_t queued;
    size_t started;
    size_t finished;
} world;

/* Between `create` and the end, the alarm's thread and the main one take turns at MPI. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static int end_turn(int code)
{
    pthread_mutex_unlock(&turn);
    return code;
}

#define IN_TURN(call) end_turn((pthread_mutex_lock(&turn), (call)))

static th_status check(int code, th_error *error)
{
    if (code == MPI_SUCCESS)
        return TH_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    IN_TURN(MPI_Error_string(code, text, &length));
    return th_fail(error, TH_RETRY, "MPI failed: %s", text);
}

static th_status await(const world *self, MPI_Request *request, double eager, th_error *error)
{
    for (double start = clock_now();;) {
        int done;
        TH_TRY(check(IN_TURN(MPI_Test(request, &done, MPI_STATUS_IGNORE)), error));
        if (done)
            return TH_OK;
        if (self->is_cancelled)
            return th_fail(error, TH_RETRY, "a rank is lost");
        double waited = clock_now() - start;
        if (waited > self->timeout)
            return th_fail(error, TH_RETRY, "a rank has not answered for %g s", self->timeout);
        double nap = waited / 50 < LONGEST_NAP_SECONDS ? waited / 50 : LONGEST_NAP_SECONDS;
        if (waited < eager)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, (long)(nap * 1e9)}, NULL);
    }
}

static th_status find_place(MPI_Comm among, uint32_t *rank, uint32_t *count, th_error *error)
{
    int number;
    TH_TRY(check(MPI_Comm_rank(among, &number), error));
    *rank = (uint32_t)number;
    TH_TRY(check(MPI_Comm_size(among, &number), error));
    *count = (uint32_t)number;
    return TH_OK;
}

static th_status listen_to_neighbours(grapevine *vine, const th_ranks *ranks, th_error *error)
{
    int rank = (int)ranks->rank;
    const int near[MOST_NEIGHBOURS] = {(rank + 1) / 2 - 1, 2 * rank + 1, 2 * rank + 2};
    for (int i = 0; i < MOST_NEIGHBOURS; i++)
        if (near[i] >= 0 && near[i] < (int)ranks->count)
            vine->neighbours[vine->count++] = near[i];
    for (int i = 0; i < vine->count; i++) {
        vine->requests[vine->count + i] = MPI_REQUEST_NULL;
        TH_TRY(check(MPI_Irecv(vine->heard[i], TH_ALARM_BYTES, MPI_CHAR, vine->neighbours[i], 0,
                               MPI_COMM_WORLD, &vine->requests[i]),
                     error));
    }
    return TH_OK;
}

/* A link that has failed is for the main thread to find. */
static void tell_neighbours(grapevine *vine, const char *cause)
{
    if (vine->has_told)
        return;
    vine->has_told = true;
    snprintf(vine->told, sizeof vine->told, "%s", cause);
    for (int i = 0; i < vine->count; i++)
        MPI_Isend(vine->told, TH_ALARM_BYTES, MPI_CHAR, vine->neighbours[i], 0, MPI_COMM_WORLD,
                  &vine->requests[vine->count + i]);
}

static void spread_alarm(void *collective, const char *cause, char heard[TH_ALARM_BYTES])
{
    grapevine *vine = &((world *)collective)->alarms;
    pthread_mutex_lock(&turn);
    if (cause)
        tell_neighbours(vine, cause);
    int which;
    int done;
    if (MPI_Testany(2 * vine->count, vine->requests, &which, &done, MPI_STATUS_IGNORE) ==
            MPI_SUCCESS &&
        done && which != MPI_UNDEFINED && which < vine->count && *vine->heard[which]) {
        memcpy(heard, vine->heard[which], TH_ALARM_BYTES);
        tell_neighbours(vine, heard);
    }
    pthread_mutex_unlock(&turn);
}

static th_status create(const th_collective_context *context, void **collective, th_ranks *ranks,
                        th_error *error)
{
    int provided;
    TH_TRY(check(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided), error));
    if (provided < MPI_THREAD_SERIALIZED)
        return th_fail(error, TH_UNSUPPORTED, "this MPI library was built without threads");
    TH_TRY(check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), error));
    TH_TRY(find_place(MPI_COMM_WORLD, &ranks->rank, &ranks->count, error));
    MPI_Comm machine;
    TH_TRY(
        check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine),
              error));
    TH_TRY(find_place(machine, &ranks->local_rank, &ranks->local_count, error));
    MPI_Comm_free(&machine);

    world *self = *collective = calloc(1, sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    self->timeout = context->timeout;
    self->piece_floats = ranks->local_count == ranks->count ? PIECE_FLOATS_NEAR : PIECE_FLOATS_FAR;
    return listen_to_neighbours(&self->alarms, ranks, error);
}

static void destroy(void *collective)
{
    world *self = collective;
    tell_neighbours(&self->alarms, "");
    MPI_Waitall(2 * self->alarms.count, self->alarms.requests, MPI_STATUSES_IGNORE);
    free(self->pieces);
    free(self);
    MPI_Finalize();
}

/* MPI picks the order of the additions by the sizes alone, and hands all ranks the same result. */
static th_status start_pieces(world *self, th_error *error)
{
    while (self->started < self->queued && self->started < self->finished + PIECES_UNDER_WAY) {
        piece *next = &self->pieces[self->started++];
        TH_TRY(check(IN_TURN(MPI_Iallreduce(MPI_IN_PLACE, next->values, next->count, MPI_FLOAT,
                                            MPI_SUM, MPI_COMM_WORLD, &next->request)),
                     error));
    }
    return TH_OK;
}

static th_status wait_for_sums(void *collective, th_error *error)
{
    world *self = collective;
    for (; self->finished < self->queued; self->finished++) {
        TH_TRY(start_pieces(self, error));
        TH_TRY(await(self, &self->pieces[self->finished].request, EAGER_SUM_SECONDS, error));
    }
    self->queued = self->started = self->finished = 0;
    return TH_OK;
}

static th_status advance_sums(void *collective, th_error *error)
{
    world *self = collective;
    for (int done = 1; done && self->finished < self->queued; self->finished += done != 0) {
        TH_TRY(start_pieces(self, error));
        TH_TRY(check(
            IN_TURN(MPI_Test(&self->pieces[self->finished].request, &done, MPI_STATUS_IGNORE)),
            error));
    }
    return TH_OK;
}

static th_status queue_piece(world *self, piece added, th_error *error)
{
    if (self->queued == self->capacity) {
        piece *more = realloc(self->pieces, (2 * self->capacity + 1) * sizeof *more);
        if (!more)
            return th_fail(error, TH_NO_MEMORY, "out of memory");
        self->pieces = more;
        self->capacity = 2 * self->capacity + 1;
    }
    self->pieces[self->queued++] = added;
    return TH_OK;
}

static th_status sum_begin(void *collective, th_bucket bucket, th_error *error)
{
    world *self = collective;
    float *values = bucket.values;
    const int64_t count = bucket.count;
    if (bucket.weight == 0)
        memset(values, 0, (size_t)count * sizeof *values);
    else if (bucket.weight != 1)
        for (int64_t i = 0; i < count; i++)
            values[i] *= bucket.weight;
    for (int64_t at = 0; at < count; at += self->piece_floats) {
        int64_t floats = count - at < self->piece_floats ? count - at : self->piece_floats;
        TH_TRY(queue_piece(self, (piece){values + at, (int)floats, MPI_REQUEST_NULL}, error));
    }
    return start_pieces(self, error);
}

static th_status broadcast(void *collective, void *data, uint64_t bytes, uint32_t root,
                           th_error *error)
{
    for (uint64_t done = 0; done < bytes; done += MOST_BYTES_A_CALL) {
        uint64_t part = bytes - done < MOST_BYTES_A_CALL ? bytes - done : MOST_BYTES_A_CALL;
        MPI_Request request;
        TH_TRY(check(IN_TURN(MPI_Ibcast((char *)data + done, (int)part, MPI_BYTE, (int)root,
                                        MPI_COMM_WORLD, &request)),
                     error));
        TH_TRY(await(collective, &request, EAGER_SUM_SECONDS, error));
    }
    return TH_OK;
}

static th_status gather(void *collective, const void *mine, uint64_t bytes, void *all,
                        th_error *error)
{
    if (bytes > MOST_BYTES_A_CALL)
        return th_fail(error, TH_INVALID, "a rank has too much to tell the others");
    MPI_Request request;
    TH_TRY(check(IN_TURN(MPI_Iallgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                                        MPI_COMM_WORLD, &request)),
                 error));
    return await(collective, &request, EAGER_SECONDS, error);
}

static void abandon(void *collective, int32_t exit_status)
{
    (void)collective;
    MPI_Abort(MPI_COMM_WORLD, exit_status);
}

static void cancel(void *collective)
{
    ((world *)collective)->is_cancelled = true;
}

static const th_collective table = {.size = sizeof table,
                                    .create = create,
                                    .destroy = destroy,
                                    .sum_begin = sum_begin,
                                    .wait = wait_for_sums,
                                    .broadcast = broadcast,
                                    .gather = gather,
                                    .abandon = abandon,
                                    .advance = advance_sums,
                                    .alarm = spread_alarm,
                                    .cancel = cancel};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_COLLECTIVE, .name = "mpi", .table = &table,
                    .summary = "connects the ranks that mpirun, srun or -n started"))
