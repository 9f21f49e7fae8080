# Sets TABLE_FOUND, in each folder that needs lib_table. libcsv has no file for pkg-config.
pkg_check_modules(TABLE_CODECS QUIET IMPORTED_TARGET libarchive libbrotlidec liblz4 libzstd snappy)
find_library(CSV_LIBRARY csv)
find_path(CSV_HEADERS csv.h)
set(TABLE_PACKAGES "libarchive-dev, libbrotli-dev, libcsv-dev, liblz4-dev, libsnappy-dev and libzstd-dev")
set(TABLE_FOUND OFF)
if(TABLE_CODECS_FOUND AND CSV_LIBRARY AND CSV_HEADERS)
  set(TABLE_FOUND ON)
endif()
