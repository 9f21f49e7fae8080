pkg_check_modules(LLAMA_LIBRARIES REQUIRED IMPORTED_TARGET jansson)
trainhost_add_plugin(model_llama SOURCES llama.c rotation.c LIBRARIES PkgConfig::LLAMA_LIBRARIES)
