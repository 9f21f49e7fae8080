include(../../lib/archive/libraries.cmake)
if(NOT ARCHIVE_FOUND)
  message(STATUS "Leaving out the data set wikitext: install libarchive-dev")
  return()
endif()
trainhost_add_plugin(dataset_wikitext SOURCES text_file.c vocabulary.c wikitext.c words.c
  LIBRARIES lib_archive)
