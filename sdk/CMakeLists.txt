add_library(trainhost_sdk INTERFACE)
add_library(trainhost::sdk ALIAS trainhost_sdk)
target_include_directories(trainhost_sdk INTERFACE include)
target_link_libraries(trainhost_sdk INTERFACE m)

include(cmake/AddPlugin.cmake)
add_subdirectory(ir)

include(CMakePackageConfigHelpers)
set(package_folder ${PROJECT_BINARY_DIR}/share/cmake/trainhost)
set(pkgconfig_file ${PROJECT_BINARY_DIR}/share/pkgconfig/trainhost.pc)
write_basic_package_version_file(${package_folder}/trainhostConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
configure_file(trainhost.pc.in ${pkgconfig_file} @ONLY)

install(DIRECTORY include/trainhost DESTINATION include COMPONENT dev
        REGEX "/(backend|collective|program)\\.h$" EXCLUDE)
install(DIRECTORY cmake/ DESTINATION share/cmake/trainhost COMPONENT dev)
install(FILES ${package_folder}/trainhostConfigVersion.cmake
        DESTINATION share/cmake/trainhost COMPONENT dev)
install(FILES ${pkgconfig_file} DESTINATION share/pkgconfig COMPONENT dev)
install(DIRECTORY templates DESTINATION share/trainhost COMPONENT dev)

# The build folder has the layout of a prefix too, so that plugins can be built against a checkout.
# Headers and templates are links, which never go stale.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/share/trainhost)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include/trainhost
     ${PROJECT_BINARY_DIR}/include/trainhost SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/templates
     ${PROJECT_BINARY_DIR}/share/trainhost/templates SYMBOLIC)
foreach(file AddPlugin.cmake trainhostConfig.cmake)
  configure_file(cmake/${file} ${package_folder}/${file} COPYONLY)
endforeach()
