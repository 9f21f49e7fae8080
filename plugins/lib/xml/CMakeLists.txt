include(libraries.cmake)
if(NOT XML_FOUND)
  return()
endif()

add_library(lib_xml STATIC xml.c)
target_link_libraries(lib_xml PUBLIC lib_web PRIVATE PkgConfig::EXPAT)
