/* A sample's target: a field, a member of a field's JSON, or the folder in its key. */
#ifndef DATASETS_TARGET_H
#define DATASETS_TARGET_H

#include "sample.h"

#define TARGET_FOLDER "folder"
#define TARGET_NONE "none"

/* Makes the field `*chosen` hold the target, by the first name in `target` that the sample can
 * answer; that may add a field. Or it is TH_NO_TARGET. `input` is the first, and is ready. */
th_status target_prepare(sample *record, const th_array *input, sample_decoder decode,
                         const void *user, uint32_t *chosen, th_error *error);

#endif
