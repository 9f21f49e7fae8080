include(libraries.cmake)
if(NOT TABLE_FOUND)
  return()
endif()
add_library(lib_table STATIC columns.c delimited.c json_cell.c json_rows.c records.c search.c table.c
  text_table.c parquet/cells.c parquet/codecs.c parquet/entries.c parquet/features.c parquet/footer.c
  parquet/integers.c parquet/pages.c parquet/parquet.c parquet/schema.c parquet/thrift.c
  parquet/values.c)
target_include_directories(lib_table PRIVATE ${CSV_HEADERS})
target_link_libraries(lib_table PUBLIC lib_archive PRIVATE PkgConfig::TABLE_CODECS ${CSV_LIBRARY}
  Threads::Threads)
