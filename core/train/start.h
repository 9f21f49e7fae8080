/* How a start begins: it looks at what the store holds, claims an attempt, and loads the state. */
#ifndef CORE_TRAIN_START_H
#define CORE_TRAIN_START_H

#include "checkpoint/attempt.h"
#include "checkpoint/weights.h"
#include "train/position.h"

/* A sweep sets it to the last attempt, or 0, once it has seen that one end. The start then claims
 * the next number or none: where another is faster it gives way, with STATUS_TAKEN. */
#define AFTER_ATTEMPT_VARIABLE "TRAINHOST_AFTER_ATTEMPT"

/* What the store says of the run. Zeroed, it is empty. */
typedef struct survey {
    json_t *identity;      /* of this start */
    int64_t last_attempt;  /* 0 for none */
    bool compared;         /* the last attempt's identity was readable, and agrees */
    bool has_summary;      /* damaged or not */
    json_t *summary;       /* NULL unless it finished, perhaps at a shorter duration */
    weights first_weights; /* [model] weights, where building the model needed a look at them */
    bool finished;         /* at this duration */
} survey;

/* For a job that is open: reads its data as the run's earlier starts planned, and builds it. It
 * refuses a folder that holds another run, and writes nothing. If it `waits`, it first lets a live
 * start end. The other ranks learn only `finished`. The caller frees the survey, also after a
 * failure. */
th_status start_survey(job *work, bool waits, survey *found, th_error *error);
void survey_free(survey *found);

typedef struct beginning {
    attempt start;
    position position;
    checkpoint_name resumed; /* this run's own checkpoint that it goes on from; else zeroed */
} beginning;

/* Fills the reserved engine from the run's latest checkpoint, or else from [checkpoint] resume,
 * [model] weights or the initialisers. With `claim` it takes the run over on the way, and starts
 * the heartbeat; without, it writes nothing. The caller frees the position, also after a failure.
 */
th_status start_begin(job *work, survey *found, bool claim, beginning *begun, th_error *error);

/* At the end of a start: adds to its claim what it has learnt of the shards since. */
th_status start_update_claim(const job *work, const survey *found, const beginning *begun,
                             th_error *error);

#endif
