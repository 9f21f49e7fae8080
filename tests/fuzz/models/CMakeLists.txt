if(TARGET model_torch)
  pkg_check_modules(TORCH_LIBRARIES QUIET IMPORTED_TARGET libarchive jansson)
  set(plugins ${PROJECT_SOURCE_DIR}/plugins)
  file(GLOB_RECURSE subjects CONFIGURE_DEPENDS RELATIVE ${plugins} ${plugins}/models/torch/*.c)
  trainhost_add_fuzzer(pt2 SOURCES pt2.c SUBJECTS ${subjects}
    LIBRARIES trainhost_core PkgConfig::TORCH_LIBRARIES)
endif()
