# The host looks for its plugins at this path from its prefix, built or installed.
set(TRAINHOST_PLUGIN_DIR lib/trainhost CACHE INTERNAL "")

# trainhost_add_plugin(<kind>_<name> SOURCES ... [LIBRARIES ...] [ALSO <kind>_<name> ...]
#                      [FOLDER <folder>] [COMPONENT <component>] [DEPENDS <Debian package> ...])
#
# Builds lib/trainhost/<kind>_<name>.so, with a link for each further plugin that the module offers,
# and installs them at the same path. With FOLDER they are put there and not installed.
#
# A store, a backend or a collective is the install component <kind>-<name>, and any other plugin
# belongs to `host`, unless COMPONENT says otherwise. DEPENDS are the packages of the programs that
# it runs; those of its libraries are found.
function(trainhost_add_plugin target)
  cmake_parse_arguments(PARSE_ARGV 1 plugin "" "FOLDER;COMPONENT" "SOURCES;LIBRARIES;ALSO;DEPENDS")
  if(NOT target MATCHES
     "^(model|task|optimizer|schedule|dataset|transform|store|logger|backend|collective)_[a-z0-9_]+$")
    message(FATAL_ERROR "${target}: a plugin is named <kind>_<name>, such as model_tiny")
  endif()
  set(folder ${PROJECT_BINARY_DIR}/${TRAINHOST_PLUGIN_DIR})
  if(plugin_FOLDER)
    set(folder ${plugin_FOLDER})
  endif()

  add_library(${target} MODULE ${plugin_SOURCES})
  target_link_libraries(${target} PRIVATE ${plugin_LIBRARIES} trainhost::sdk)
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${folder} INSTALL_RPATH_USE_LINK_PATH ON)

  set(links "")
  foreach(name IN LISTS plugin_ALSO)
    add_custom_command(TARGET ${target} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E create_symlink ${target}.so ${folder}/${name}.so)
    list(APPEND links ${folder}/${name}.so)
  endforeach()
  if(plugin_FOLDER)
    return()
  endif()

  set(component host)
  if(plugin_COMPONENT)
    set(component ${plugin_COMPONENT})
  elseif(target MATCHES "^(store|backend|collective)_")
    string(REPLACE "_" "-" component ${target})
  endif()
  install(TARGETS ${target} DESTINATION ${TRAINHOST_PLUGIN_DIR} COMPONENT ${component})
  install(FILES ${links} DESTINATION ${TRAINHOST_PLUGIN_DIR} COMPONENT ${component})
  set_property(GLOBAL APPEND PROPERTY TRAINHOST_COMPONENTS ${component})
  set_property(GLOBAL APPEND PROPERTY TRAINHOST_DEPENDS_${component} ${plugin_DEPENDS})
endfunction()
