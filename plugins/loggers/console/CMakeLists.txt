trainhost_add_plugin(logger_console SOURCES console.c keras.c stopwatch.c LIBRARIES lib_lines)
