include(${PROJECT_SOURCE_DIR}/plugins/lib/table/libraries.cmake)
if(TABLE_FOUND)
  # The format is told by content, so these differ only in their seeds.
  foreach(name csv json_lines parquet)
    trainhost_add_fuzzer(${name} SOURCES table.c LIBRARIES lib_table)
  endforeach()
endif()
