add_library(trainhost_sdk INTERFACE)
add_library(trainhost::sdk ALIAS trainhost_sdk)
target_include_directories(trainhost_sdk INTERFACE include)
target_link_libraries(trainhost_sdk INTERFACE m)

include(cmake/AddPlugin.cmake)
add_subdirectory(ir)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(trainhostConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
configure_file(trainhost.pc.in trainhost.pc @ONLY)

install(DIRECTORY include/trainhost DESTINATION include COMPONENT dev
        REGEX "/(backend|collective|program)\\.h$" EXCLUDE)
install(DIRECTORY cmake/ DESTINATION share/cmake/trainhost COMPONENT dev)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/trainhostConfigVersion.cmake
        DESTINATION share/cmake/trainhost COMPONENT dev)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/trainhost.pc DESTINATION share/pkgconfig COMPONENT dev)
install(DIRECTORY templates DESTINATION share/trainhost COMPONENT dev)
