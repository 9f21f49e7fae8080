/* The files beside model.safetensors that let transformers and timm open a run's folder. */
#ifndef CORE_TRAIN_MODEL_FOLDER_H
#define CORE_TRAIN_MODEL_FOLDER_H

#include "train/job.h"

/* Before a run's first start: refuses to replace a config.json that is not ours. */
th_status model_folder_check(const job *work, th_error *error);

/* For the leader, once it has claimed the run. It writes nothing where the model is not theirs, or
 * where a resumed run has the files. */
th_status model_folder_write(const job *work, bool has_resumed, th_error *error);

#endif
