/* When each shard is used next, as a stream goes through its positions, and how far ahead to fetch.
 * Moving on costs only as much as the uses that begin or end. */
#ifndef CORE_DATA_AGENDA_H
#define CORE_DATA_AGENDA_H

#include "data/order.h"
#include "data/ranking.h"
#include "data/source.h"

#define NEVER INT64_MAX
#define NO_STREAM (-1)

/* A turn is the number of a use among all those of the stream. */
typedef struct outlook {
    int64_t next_use; /* a position, which for a shard in use has passed; between streams a rank */
    int64_t turn;     /* of that use, or NEVER */
    int64_t last_use; /* where the uses that have begun end */
    int64_t coming;   /* the turn of the first that has not, or NEVER */
    bool in_use;
} outlook;

typedef struct appointment {
    shard_use use;
    int64_t following; /* the turn of the shard's next use, or NEVER */
} appointment;

typedef struct agenda {
    const source *data;
    outlook *shards;
    void (*changed)(void *user, int64_t index); /* hears of each new outlook */
    void *user;

    int64_t now;         /* the first position that is not done, or NO_STREAM */
    int64_t next_change; /* where a use begins or ends */
    int64_t ahead;       /* the fewest samples to fetch beyond the shards in use */
    int64_t reach;       /* the first turn that is not to be fetched yet */

    LIST(appointment) uses;
    int64_t first;   /* the turn of uses.items[0] */
    int64_t begun;   /* the first turn that has not begun */
    ranking ending;  /* the shards in use, by `last_use` */
    int64_t current; /* their samples */
    int64_t beyond;  /* and those of the turns from `begun` to before `reach` */
} agenda;

void agenda_open(agenda *times, const source *data, void (*changed)(void *, int64_t), void *user);
void agenda_close(agenda *times);

/* Adds uses that begin after those that it has, and moves to `now`. */
void agenda_expect(agenda *times, const shard_uses *uses, int64_t now);

/* Needed only from `next_change` on. */
void agenda_advance(agenda *times, int64_t now);

/* Forgets the stream. Each shard's `next_use` stays, as its rank. */
void agenda_end(agenda *times);

#endif
