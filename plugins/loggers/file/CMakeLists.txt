trainhost_add_plugin(logger_file SOURCES file.c LIBRARIES lib_lines)
