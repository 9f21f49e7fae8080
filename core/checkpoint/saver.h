/* Stores snapshots on a thread of its own; training only waits for the copy, and on a device not
 * even for that. Behind a slow store a newer snapshot replaces the waiting one, unless that is the
 * best or the run keeps all; where none can go, training waits. */
#ifndef CORE_CHECKPOINT_SAVER_H
#define CORE_CHECKPOINT_SAVER_H

#include "checkpoint/publish.h"
#include "checkpoint/snapshot.h"

#define MOST_SNAPSHOTS 3 /* the one being stored, the best, and the newest */

#define DIVERGENCE_ADVICE                                                                          \
    "try a lower lr, warmup or clip_norm, under another [run] name or with accept_changes"

typedef struct save_order {
    checkpoint_name name;
    checkpoint_name best;
    bool best_is_stale;
    json_t *state;    /* for state.json, which the saver takes over; NULL to write no checkpoint */
    bool is_whole;    /* the checkpoint has the optimizer's state too */
    bool publish;     /* `name` becomes the latest */
    bool overtakable; /* training goes on meanwhile */
    bool is_result;   /* the weights also become the run's model.safetensors */
} save_order;

typedef struct saver saver;

typedef struct saver_plan {
    const snapshot_layout *layout;         /* it and the logs outlive the saver */
    void (*before_completing)(void *user); /* each checkpoint; on the saver's thread */
    void *user;
    int snapshots;        /* that there is memory for, from 1 to MOST_SNAPSHOTS */
    uint64_t usual_bytes; /* of a regular checkpoint's snapshot, which it readies at once; or 0 */
} saver_plan;

th_status saver_start(const publisher *run, saver_plan plan, saver **started, th_error *error);

/* Copies the engine's state and queues it. */
th_status saver_submit(saver *worker, const engine *model, save_order order, th_error *error);

/* The first failure, after which nothing more is stored. With `wait`, once the queue is empty. */
th_status saver_status(saver *worker, bool wait, th_error *error);

/* The last step that it published, or -1; and the mean time that storing took, or NaN. */
int64_t saver_stored_step(saver *worker);
double saver_mean_seconds(saver *worker);

/* Of the snapshots, once its queue is empty. */
void saver_free_memory(saver *worker);

/* Stores what is queued first. NULL is allowed. */
void saver_stop(saver *worker);

#endif
