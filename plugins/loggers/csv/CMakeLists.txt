trainhost_add_plugin(logger_csv SOURCES csv.c LIBRARIES lib_rows)
