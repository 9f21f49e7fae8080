trainhost_add_plugin(task_model_loss SOURCES model_loss.c LIBRARIES lib_task)
