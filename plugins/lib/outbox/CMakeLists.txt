add_library(lib_outbox STATIC outbox.c)
target_include_directories(lib_outbox PUBLIC .)
target_link_libraries(lib_outbox PUBLIC lib_rows Threads::Threads)
