# Sets XML_FOUND, which includes lib/web's needs.
include(${CMAKE_CURRENT_LIST_DIR}/../web/libraries.cmake)
pkg_check_modules(EXPAT QUIET IMPORTED_TARGET expat)
if(WEB_FOUND AND EXPAT_FOUND)
  set(XML_FOUND TRUE)
endif()
set(XML_PACKAGES "libexpat1-dev, ${WEB_PACKAGES}")
