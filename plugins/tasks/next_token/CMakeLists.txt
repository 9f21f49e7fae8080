trainhost_add_plugin(task_next_token SOURCES next_token.c LIBRARIES lib_task)
