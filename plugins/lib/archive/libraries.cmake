# Sets ARCHIVE_FOUND, in each folder that needs libarchive.
pkg_check_modules(ARCHIVE QUIET IMPORTED_TARGET libarchive)
