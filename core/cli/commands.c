#include "commands.h"

const command *const tool_commands[] = {
    &check_command,   &data_command,     &eval_command,   &predict_command,   &generate_command,
    &export_command,  &runs_command,     &status_command, &logs_command,      &stop_command,
    &sweep_command,   &pack_command,     &index_command,  &store_command,     &keys_command,
    &plugins_command, &selftest_command, &site_command,   &sagemaker_command, NULL,
};
