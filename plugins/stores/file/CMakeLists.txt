trainhost_add_plugin(store_file SOURCES file.c folders.c status.c upload.c
                     LIBRARIES lib_temporary COMPONENT host)
