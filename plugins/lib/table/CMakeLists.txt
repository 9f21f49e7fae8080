include(libraries.cmake)
if(NOT TABLE_FOUND)
  return()
endif()
add_library(lib_table STATIC search.c)
target_include_directories(lib_table PRIVATE ${CSV_HEADERS})
target_link_libraries(lib_table PUBLIC lib_archive PRIVATE PkgConfig::TABLE_CODECS ${CSV_LIBRARY}
  Threads::Threads)
