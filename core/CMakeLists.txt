pkg_check_modules(HOST_LIBRARIES IMPORTED_TARGET inih jansson libisal libutf8proc)
if(NOT HOST_LIBRARIES_FOUND)
  message(FATAL_ERROR
    "Install libinih-dev, libjansson-dev, libisal-dev and libutf8proc-dev, or run tools/install-deps.sh")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(trainhost_core STATIC ${sources})
target_include_directories(trainhost_core PUBLIC .)
target_compile_definitions(trainhost_core
  PUBLIC TRAINHOST_VERSION="${PROJECT_VERSION}"
  PRIVATE TRAINHOST_PLUGIN_DIR="${TRAINHOST_PLUGIN_DIR}"
          TRAINHOST_INSTALL_PREFIX="${CMAKE_INSTALL_PREFIX}")
target_link_libraries(trainhost_core PUBLIC
  trainhost_ir PkgConfig::HOST_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})

add_executable(trainhost cli/main.c)
target_link_libraries(trainhost PRIVATE trainhost_core)
set_target_properties(trainhost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS trainhost DESTINATION bin)
