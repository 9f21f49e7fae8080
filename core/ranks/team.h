/* The ranks of this run. A process that has joined none is rank 0 of 1, and all calls work for it.
 * Only the main thread meets.
 *
 * All that the ranks tell each other starts with a meeting, and any meeting matches any other. So a
 * rank that fails or is to stop simply returns, as far up as it likes, and brings its status to its
 * next meeting. The others get that status from whichever meeting they are at. The team has then
 * parted: each further meeting returns at once, with the same status. */
#ifndef CORE_RANKS_TEAM_H
#define CORE_RANKS_TEAM_H

#include "base/json.h"
#include "plugin/registry.h"

/* The ranks that the settings are read for: the run's, also in a command that runs alone. */
void team_expect(int count);
int team_expected(void);

/* Joins the expected ranks, unless that is one. No wait is longer than `timeout` seconds. */
th_status team_join(registry *plugins, double timeout, th_error *error);

/* Last of all, once all is said and stored. Returns rank 0's exit status. */
int team_leave(int exit_status);

const th_ranks *team_place(void);
double team_timeout(void);

/* The name of this rank's machine. */
phrase team_machine(void);

static inline int team_rank(void)
{
    return (int)team_place()->rank;
}

static inline int team_count(void)
{
    return (int)team_place()->count;
}

/* Rank 0 alone reads and writes the run's folder, and speaks. */
static inline bool team_is_leader(void)
{
    return team_rank() == 0;
}

/* Brings `status`, with its message in `error`, and some bytes. Returns the status and the message
 * of the lowest rank that failed, else of the lowest that stops; STATUS_RANK_LOST where one does
 * not come. */
th_status team_meet(th_status status, const void *mine, size_t bytes, th_error *error);

static inline th_status team_agree(th_status status, th_error *error)
{
    return team_meet(status, NULL, 0, error);
}

typedef struct parcel {
    const void *data; /* aligned to 8 bytes */
    size_t bytes;
} parcel;

/* What a rank brought to the last meeting, whatever its result; it holds until the next. */
parcel team_parcel(int rank);

/* A meeting that fills the others' empty buffers with the leader's. */
th_status team_share(th_status status, buffer *data, th_error *error);

/* The same for a JSON value, which may be NULL. */
th_status team_share_json(th_status status, json_t **shared, th_error *error);

/* Why a rank stops the run, once a meeting has said so; else NULL. */
const char *team_stop_reason(void);

/* For sums, which follow a meeting and which every rank must then finish. */
typedef struct channel {
    th_collective table;
    void *instance;
} channel;

const channel *team_channel(void);

/* Opens the collective that a device's memory names. The memory outlives it. */
th_status team_open_channel(const th_memory *memory, channel *opened, th_error *error);

/* A failure of a channel: no meeting can follow it. Returns the status to pass on. */
th_status team_lose(th_status status, th_error *error);

/* From another thread, while the main one still waits: tells all ranks that a channel has failed.
 */
void team_announce_loss(const th_error *cause);

/* Why the team is lost, as far as this rank knows; else NULL. */
const char *team_loss(void);

/* The seconds that the leader then gets to store what it has, before another rank ends all. */
double team_grace(void);

#endif
