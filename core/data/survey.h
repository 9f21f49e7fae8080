/* The notes in which a data set keeps what it learned by reading objects once (th_survey). They are
 * texts by a hash of what they are about, so they hold no URL. */
#ifndef CORE_DATA_SURVEY_H
#define CORE_DATA_SURVEY_H

#include "base/json.h"

#include <pthread.h>
#include <trainhost/dataset.h>

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct source_survey {
    th_survey table; /* first, so that a th_survey * is a source_survey * */
    const char *section;
    int threads;
    pthread_mutex_t lock;
    const json_t *offered; /* an earlier start's `lasting`, or the leader's `used`; may be NULL */
    json_t *used;          /* what this start has recalled or kept */
    json_t *lasting;       /* of those, the ones whose object has a version */
    json_t *urls;          /* of their objects, as keys */
} source_survey;

/* `offered` lives until the data set is created. */
void survey_open(source_survey *notes, const char *section, int threads, const json_t *offered);
void survey_close(source_survey *notes);

#endif
