trainhost_add_plugin(logger_jsonl SOURCES jsonl.c LIBRARIES lib_rows)
