include(../../lib/table/libraries.cmake)
include(../../lib/tokenizer/libraries.cmake)
if(NOT TABLE_FOUND OR NOT TOKENIZER_FOUND)
  message(STATUS "Leaving out the data set table: install ${TOKENIZER_PACKAGES}, ${TABLE_PACKAGES}")
  return()
endif()
trainhost_add_plugin(dataset_table
  SOURCES choice.c classes.c convert.c findings.c number_cell.c pictures.c table.c targets.c
  LIBRARIES lib_table lib_tokenizer)
