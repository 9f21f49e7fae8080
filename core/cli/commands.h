#ifndef CORE_CLI_H
#define CORE_CLI_H

#include "cli/command.h"

extern const command check_command;
extern const command data_command;
extern const command eval_command;
extern const command export_command;
extern const command generate_command;
extern const command index_command;
extern const command keys_command;
extern const command logs_command;
extern const command pack_command;
extern const command plugins_command;
extern const command predict_command;
extern const command runs_command;
extern const command selftest_command;
extern const command sagemaker_command;
extern const command site_command;
extern const command status_command;
extern const command stop_command;
extern const command store_command;
extern const command sweep_command;

/* `trainhost store check`, for one URL. */
th_status store_check(storage *stores, const char *url, th_error *error);

/* `trainhost store cp URL -` and `trainhost store cp - URL`. */
th_status store_to_output(storage *stores, const char *url, const th_object *object,
                          th_error *error);
th_status store_from_input(storage *stores, const char *url, th_error *error);

#endif
