/* The tokenizer of a run's text, which the host borrows from a data set's plugin. */
#ifndef CORE_TRAIN_JOB_TOKENIZER_H
#define CORE_TRAIN_JOB_TOKENIZER_H

#include "train/job.h"

#include <internal/tokenizer.h>

/* Zeroed, it is closed. */
typedef struct job_tokenizer {
    const tokenizer_table *table;
    lent_tokenizer *opened;
    lent_facts facts;
} job_tokenizer;

/* [train]'s, or else the model's; NULL for none. */
const char *job_tokenizer_url(const job *work);

/* Where [train] is not open, it prefers the copy in the run's folder. The caller closes it, also
 * after a failure. */
th_status job_tokenizer_open(job_tokenizer *words, const job *work, th_error *error);
void job_tokenizer_close(job_tokenizer *words);

#endif
