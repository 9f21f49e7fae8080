trainhost_add_plugin(task_classification SOURCES classification.c mix.c LIBRARIES lib_task)
