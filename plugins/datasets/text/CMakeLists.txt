include(../../lib/table/libraries.cmake)
include(../../lib/tokenizer/libraries.cmake)
if(NOT TABLE_FOUND OR NOT TOKENIZER_FOUND)
  message(STATUS "Leaving out the data set text: install ${TOKENIZER_PACKAGES}, ${TABLE_PACKAGES}")
  return()
endif()
trainhost_add_plugin(dataset_text SOURCES findings.c plain.c rows.c survey.c text.c
  LIBRARIES lib_table lib_tokenizer)
