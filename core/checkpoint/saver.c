#include "checkpoint/saver.h"

#include "base/message.h"
#include "base/stop.h"
#include "base/thread.h"
#include "checkpoint/checkpoint.h"
#include "config/url.h"

#include <internal/clock.h>
#include <inttypes.h>

#define NOTICE_SECONDS 60 /* between two notices of a slow store */

#define FREQUENT_SECONDS 30 /* checkpoints this close together may well overtake each other */

enum use {
    FREE,
    PREPARING,
    FILLING,
    WAITING,
    STORING
};

typedef struct snapshot {
    enum use use;
    char *data; /* NULL until it is first needed */
    save_order order;
    int64_t turn;
} snapshot;

struct saver {
    publisher run; /* the thread's own */
    saver_plan plan;
    pthread_t thread;
    double noticed_at; /* the submitting thread's own, as is: */
    int64_t submitted;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    snapshot snapshots[MOST_SNAPSHOTS];
    device_copy copy;
    const snapshot *on_device; /* the one whose floats are still in `copy`, or NULL */

    bool stopping;
    th_status status;
    th_error error;
    int64_t stored_step;
    int64_t stored_count;
    double stored_seconds;
};

/* A run that begins after this one's folder was deleted has the same names, so each write follows a
 * look at the claim. */
static th_status write_tensors(const saver *worker, const snapshot *taken, const char *url,
                               bool of_optimizer, th_error *error)
{
    const attempt *start = &worker->run.start;
    const snapshot_layout *layout = worker->plan.layout;
    const file_layout *file = of_optimizer ? &layout->optimizer : &layout->model;
    TH_TRY(attempt_check_claim(start, error));
    TH_TRY(checkpoint_write_tensors(start->stores, url, of_optimizer ? OPTIMIZER_FILE : MODEL_FILE,
                                    taken->data + file->start, file->bytes, taken->order.state,
                                    error));
    stop_note_progress();
    return TH_OK;
}

static th_status write_files(const saver *worker, const snapshot *taken, const char *url,
                             th_error *error)
{
    TH_TRY(write_tensors(worker, taken, url, false, error));
    if (taken->order.is_whole)
        TH_TRY(write_tensors(worker, taken, url, true, error));
    worker->plan.before_completing(worker->plan.user);
    TH_TRY(attempt_check_claim(&worker->run.start, error));
    return checkpoint_write_state(worker->run.start.stores, url, taken->order.state, error);
}

static th_status write_checkpoint(saver *worker, const snapshot *taken, th_error *error)
{
    const attempt *start = &worker->run.start;
    char *url = layout_checkpoint_url(worker->run.folder, taken->order.name, "");
    th_status status = write_files(worker, taken, url, error);
    th_error ignored;
    bool is_published = taken->order.name.step == saver_stored_step(worker); /* weights only */
    if (status != TH_OK && status != TH_RETRY && !is_published &&
        attempt_check_claim(start, &ignored) == TH_OK)
        checkpoint_remove(start->stores, url, &ignored); /* on a full disk, the room matters */
    free(url);
    return status;
}

static th_status write_model(const saver *worker, const snapshot *taken, th_error *error)
{
    const attempt *start = &worker->run.start;
    const file_layout *model = &worker->plan.layout->model;
    TH_TRY(attempt_check(start, error));
    char *url = url_join(start->folder, MODEL_FILE);
    th_status status = storage_put(start->stores, url, taken->data + model->start, model->bytes,
                                   TH_WRITE_ALWAYS, NULL, error);
    free(url);
    return status;
}

static snapshot_layout layout_for(const saver *worker, const save_order *order)
{
    return order->state && order->is_whole ? *worker->plan.layout
                                           : snapshot_layout_of_model(worker->plan.layout);
}

static th_status fetch(saver *worker, const snapshot *taken, th_error *error)
{
    pthread_mutex_lock(&worker->lock);
    bool is_on_device = worker->on_device == taken;
    pthread_mutex_unlock(&worker->lock);
    if (!is_on_device)
        return TH_OK;
    const snapshot_layout layout = layout_for(worker, &taken->order);
    TH_TRY(snapshot_fetch(&layout, &worker->copy, taken->data, error));
    pthread_mutex_lock(&worker->lock);
    worker->on_device = NULL;
    pthread_mutex_unlock(&worker->lock);
    return TH_OK;
}

static th_status store(saver *worker, const snapshot *taken, th_error *error)
{
    const save_order *order = &taken->order;
    double start = clock_now();
    TH_TRY(fetch(worker, taken, error));

    const snapshot_layout layout = layout_for(worker, order);
    const variable *diverged = snapshot_find_nonfinite(&layout, taken->data);
    if (diverged)
        return th_fail(error, TH_FAILED,
                       "training has diverged: after step %" PRId64 ", %s holds a NaN or an "
                       "infinity; " DIVERGENCE_ADVICE,
                       order->name.step, diverged->name);
    if (order->state)
        TH_TRY(write_checkpoint(worker, taken, error));
    if (order->publish) {
        TH_TRY(publish_checkpoint(
            &worker->run, (pointers){order->name, order->best, order->best_is_stale}, error));
        pthread_mutex_lock(&worker->lock);
        worker->stored_step = order->name.step;
        worker->stored_count++;
        worker->stored_seconds += clock_now() - start;
        pthread_mutex_unlock(&worker->lock);
    }
    return order->is_result ? write_model(worker, taken, error) : TH_OK;
}

static void release(saver *worker, snapshot *done)
{
    if (worker->on_device == done)
        worker->on_device = NULL;
    json_decref(done->order.state);
    done->order.state = NULL;
    done->use = FREE;
}

/* The oldest one that is in this use, or NULL. */
static snapshot *find(saver *worker, enum use use)
{
    snapshot *found = NULL;
    for (snapshot *each = worker->snapshots; each < worker->snapshots + worker->plan.snapshots;
         each++)
        if (each->use == use && (!found || each->turn < found->turn))
            found = each;
    return found;
}

/* The first touch of memory costs several times a copy into it, so this thread makes it, for a
 * snapshot that training will find free. It is called with the lock, and lets go of it meanwhile.
 */
static void prepare_spare(saver *worker)
{
    snapshot *spare = NULL;
    for (snapshot *each = worker->snapshots; each < worker->snapshots + worker->plan.snapshots;
         each++) {
        if (each->use != FREE && each->use != STORING)
            return;
        if (each->use == FREE && (!spare || each->data))
            spare = each;
    }
    if (!spare || spare->data)
        return;
    spare->use = PREPARING;
    pthread_mutex_unlock(&worker->lock);
    th_error ignored; /* the snapshot that needs it will try again */
    snapshot_allocate(worker->plan.layout, worker->plan.usual_bytes, &spare->data, &ignored);
    pthread_mutex_lock(&worker->lock);
    spare->use = FREE;
    pthread_cond_broadcast(&worker->changed);
}

static void *work(void *user)
{
    saver *worker = user;
    double idle_since = clock_now();
    pthread_mutex_lock(&worker->lock);
    if (worker->plan.usual_bytes)
        prepare_spare(worker);
    for (;;) {
        snapshot *next = find(worker, WAITING);
        if (!next && worker->stopping)
            break;
        if (!next) {
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        if (worker->status == TH_OK) {
            th_error error;
            next->use = STORING;
            if (next->order.overtakable && clock_now() - idle_since < FREQUENT_SECONDS)
                prepare_spare(worker);
            pthread_mutex_unlock(&worker->lock);
            th_status status = store(worker, next, &error);
            pthread_mutex_lock(&worker->lock);
            if ((worker->status = status) != TH_OK)
                worker->error = error;
        }
        release(worker, next);
        idle_since = clock_now();
        pthread_cond_broadcast(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

th_status saver_start(const publisher *run, saver_plan plan, saver **started, th_error *error)
{
    saver *worker = memory_new(sizeof *worker);
    *worker = (saver){.run = *run,
                      .plan = plan,
                      .noticed_at = -INFINITY,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .stored_step = -1};
    th_status status = thread_start(&worker->thread, "checkpoint", work, worker, error);
    if (status != TH_OK)
        free(worker);
    *started = status == TH_OK ? worker : NULL;
    return status;
}

/* Drops what `order` outdates, and picks a snapshot for it, if possible one that has memory. */
static snapshot *make_room(saver *worker, const save_order *order, int64_t *dropped_step)
{
    bool busy = find(worker, STORING) != NULL;
    const snapshot *next = find(worker, WAITING); /* an idle thread is about to take this one */
    snapshot *chosen = NULL;
    for (snapshot *each = worker->snapshots; each < worker->snapshots + worker->plan.snapshots;
         each++) {
        if (each->use == WAITING && (busy || each != next) && order->state &&
            worker->run.keep != KEEP_ALL && !checkpoint_name_equal(each->order.name, order->best)) {
            *dropped_step = each->order.name.step;
            release(worker, each);
        }
        if (each->use == FREE && (!chosen || (each->data && !chosen->data)))
            chosen = each;
    }
    return chosen;
}

static void note_slow_store(saver *worker, int64_t step, int64_t dropped_step)
{
    if (clock_now() - worker->noticed_at <= NOTICE_SECONDS)
        return;
    worker->noticed_at = clock_now();
    if (dropped_step < 0)
        message_warning("the store is slower than the checkpoints come, so training waits for it, "
                        "since %s",
                        worker->run.keep == KEEP_ALL ? "[checkpoint] keep is all"
                                                     : "there is no memory for another copy");
    else
        message_warning("the store is slower than the checkpoints come: step %" PRId64
                        "'s replaces step %" PRId64
                        "'s, and so on; [checkpoint] async = false waits for each",
                        step, dropped_step);
}

th_status saver_submit(saver *worker, const engine *model, save_order order, th_error *error)
{
    int64_t dropped_step = -1;
    bool has_waited = false;
    snapshot *fresh;
    /* A copy on the device would be one of the frozen weights too. */
    bool can_defer = order.overtakable && !model->variables.base_floats &&
                     device_copy_prepare(&worker->copy, model);
    pthread_mutex_lock(&worker->lock);
    while (find(worker, PREPARING) || !(fresh = make_room(worker, &order, &dropped_step))) {
        has_waited |= order.overtakable && !find(worker, PREPARING);
        pthread_cond_wait(&worker->changed, &worker->lock);
    }
    fresh->turn = worker->submitted++;
    fresh->use = FILLING;
    fresh->order = order;
    const device_copy *copy = can_defer && !worker->on_device ? &worker->copy : NULL;
    if (copy)
        worker->on_device = fresh;
    pthread_mutex_unlock(&worker->lock);

    if (dropped_step >= 0 || has_waited)
        note_slow_store(worker, order.name.step, dropped_step);
    th_status status =
        fresh->data ? TH_OK : snapshot_allocate(worker->plan.layout, 0, &fresh->data, error);
    const snapshot_layout layout = layout_for(worker, &order);
    if (status == TH_OK)
        status = snapshot_take(&layout, model, copy, fresh->data, error);

    pthread_mutex_lock(&worker->lock);
    if (status == TH_OK)
        fresh->use = WAITING;
    else
        release(worker, fresh);
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    return status;
}

th_status saver_status(saver *worker, bool wait, th_error *error)
{
    pthread_mutex_lock(&worker->lock);
    while (wait && (find(worker, WAITING) || find(worker, STORING)))
        pthread_cond_wait(&worker->changed, &worker->lock);
    th_status status = worker->status;
    if (status != TH_OK)
        *error = worker->error;
    pthread_mutex_unlock(&worker->lock);
    return status;
}

int64_t saver_stored_step(saver *worker)
{
    pthread_mutex_lock(&worker->lock);
    int64_t step = worker->stored_step;
    pthread_mutex_unlock(&worker->lock);
    return step;
}

double saver_mean_seconds(saver *worker)
{
    pthread_mutex_lock(&worker->lock);
    double mean =
        worker->stored_count ? worker->stored_seconds / (double)worker->stored_count : NAN;
    pthread_mutex_unlock(&worker->lock);
    return mean;
}

void saver_free_memory(saver *worker)
{
    pthread_mutex_lock(&worker->lock);
    for (snapshot *each = worker->snapshots; each < worker->snapshots + MOST_SNAPSHOTS; each++)
        if (each->use == FREE) {
            free(each->data);
            each->data = NULL;
        }
    pthread_mutex_unlock(&worker->lock);
}

void saver_stop(saver *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    saver_free_memory(worker);
    device_copy_free(&worker->copy);
    free(worker);
}
