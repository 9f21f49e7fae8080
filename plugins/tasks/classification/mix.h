/* torchvision's MixUp and CutMix. Each sample is mixed with the one before it, the first with the
 * last, and the targets become the classes' probabilities. */
#ifndef PLUGINS_TASKS_CLASSIFICATION_MIX_H
#define PLUGINS_TASKS_CLASSIFICATION_MIX_H

#include <trainhost/plugin.h>

/* By the options `mixup` and `cutmix`. */
th_status mix_plan(const th_task_context *context, th_task_plan *plan, th_error *error);
void mix_batch(const th_mixing *batch);

#endif
