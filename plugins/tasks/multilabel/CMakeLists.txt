trainhost_add_plugin(task_multilabel SOURCES multilabel.c LIBRARIES lib_task)
