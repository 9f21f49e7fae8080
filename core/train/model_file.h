/* The file that a model is read from, and the copy of it that the run keeps. */
#ifndef CORE_TRAIN_MODEL_FILE_H
#define CORE_TRAIN_MODEL_FILE_H

#include "train/job.h"

#define MODEL_COPY_FILE "model.source"

/* Hands the model its file, if it takes one and has none yet. Training takes the one that the
 * settings name, or the run's copy where that is gone; other commands prefer the copy. */
th_status model_file_load(job *work, th_error *error);

/* For the leader, once it has claimed the run: stores the copy, unless a resumed run has it. */
th_status model_file_keep(job *work, bool has_resumed, th_error *error);

void model_file_close(job *work);

/* For `selftest`: without a run. */
th_status model_file_read(const component *model, storage *stores, loaded_model *into,
                          th_error *error);

#endif
