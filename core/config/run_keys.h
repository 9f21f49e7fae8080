/* The keys of run.ini that are the host's own. Each list ends with NULL. */
#ifndef CORE_CONFIG_RUN_KEYS_H
#define CORE_CONFIG_RUN_KEYS_H

#include "config/settings.h"

extern const th_option *const run_keys[];
extern const th_option *const model_keys[];
extern const th_option *const task_keys[];
extern const th_option *const optimizer_keys[];
#define GROUP_FAMILY "optimizer."
extern const th_option *const group_keys[]; /* of [optimizer.NAME] */
extern const th_option *const schedule_keys[];
extern const th_option *const train_keys[];
extern const th_option *const eval_keys[];
extern const th_option *const checkpoint_keys[];
extern const th_option *const cache_keys[];
extern const th_option *const store_keys[];

typedef struct key_section {
    const char *name;
    const th_option *const *keys;
} key_section;

/* The sections that a run has once. The last has no name. */
extern const key_section key_sections[];

bool run_keys_declare(const th_option *const *keys, const char *name);

/* Any section that run.ini cannot have is a problem, except `extra`, which may be NULL. */
void run_keys_check_sections(settings *all, const char *extra);

#endif
