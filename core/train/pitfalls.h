/* Mistakes that would train or score without a fault, and give a wrong result. Each is refused with
 * its remedy (config/doubt.h). */
#ifndef CORE_TRAIN_PITFALLS_H
#define CORE_TRAIN_PITFALLS_H

#include "train/job.h"

/* For a job that is to train: before its data is read, and after. */
th_status pitfalls_of_settings(const job *work, th_error *error);
th_status pitfalls_of_data(const job *work, th_error *error);

/* For stored weights, by their metadata, that are to score what [eval]'s transforms give. */
th_status pitfalls_of_scoring(const job *work, const json_t *metadata, const char *url,
                              th_error *error);

/* For weights to train on from. This only warns, since training can make up for it. */
void pitfalls_of_tuning(const job *work, const json_t *metadata, const char *url);

#endif
