/* Which samples of [train]'s source [eval] holdout takes. Both splits open the whole source, and
 * each keeps its part. The choice is part of the stored format: no seed enters it, and a resumed
 * run must make the same one. */
#ifndef CORE_DATA_HOLDOUT_H
#define CORE_DATA_HOLDOUT_H

#include "config/run_config.h"

/* One split's part. Zeroed, it is everything. */
typedef struct holdout {
    th_holdout table; /* first, so that a th_holdout * is a holdout * */
    int64_t share;    /* that is held out, of HOLDOUT_WHOLE */
    bool is_held;     /* the part is [eval]'s */
    bool by_class;    /* the data set has chosen through the table, and so has only the part */
} holdout;

holdout holdout_new(int64_t share, bool is_held);

static inline bool holdout_goes_by_row(const holdout *part)
{
    return part->share && !part->by_class;
}

/* Where a shard's rows lie. A file's rows are cut into runs of 1 / share, and one row of each run
 * is held out, by a hash. So sorted or alternating classes all get their share. */
typedef struct row_place {
    uint64_t file; /* a hash of its name */
    int64_t first;
} row_place;

row_place holdout_first_place(const char *url);

/* Of the next shard of the same file. `rows` is negative where they have not been counted. */
row_place holdout_next_place(row_place earlier, int64_t rows);

/* How many of a shard's first `rows` the part has. */
int64_t holdout_count(const holdout *part, row_place place, int64_t rows);

bool holdout_keeps(const holdout *part, row_place place, int64_t row);

/* A shard's fingerprint, extended by all that decides the part's rows. The caller frees it. */
char *holdout_fingerprint(const holdout *part, row_place place, const char *whole);

#endif
