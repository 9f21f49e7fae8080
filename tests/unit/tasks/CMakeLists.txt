set(folder ${PROJECT_SOURCE_DIR}/plugins/tasks/classification)
trainhost_add_test(tasks_mix SOURCES mix.c ${folder}/mix.c LIBRARIES lib_task)
target_include_directories(tasks_mix PRIVATE ${folder})
