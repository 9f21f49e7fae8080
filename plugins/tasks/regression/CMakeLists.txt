trainhost_add_plugin(task_regression SOURCES regression.c LIBRARIES lib_task)
