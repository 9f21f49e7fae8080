# Plugins that only the tests load, through TRAINHOST_PLUGIN_PATH.
set(folder ${PROJECT_BINARY_DIR}/test-plugins)
trainhost_add_plugin(store_faulty SOURCES faulty_store.c LIBRARIES ${CMAKE_DL_LIBS} FOLDER ${folder})
trainhost_add_plugin(model_tied SOURCES outsiders.c FOLDER ${folder}
  ALSO optimizer_trust schedule_halving transform_noise logger_failing)
trainhost_add_plugin(model_future SOURCES misfits.c FOLDER ${folder}
  ALSO model_hollow model_absent)
trainhost_add_plugin(model_odd_images SOURCES oddities.c FOLDER ${folder} ALSO model_odd_text)
trainhost_add_plugin(model_composites SOURCES composites.c FOLDER ${folder})
trainhost_add_plugin(model_two_layers SOURCES heads.c FOLDER ${folder}
  ALSO model_two_heads model_own_loss task_two_heads)

# The templates, for the linters and the sanitizers.
file(GLOB templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sdk/templates/*.c)
foreach(template IN LISTS templates)
  get_filename_component(name ${template} NAME_WE)
  trainhost_add_plugin(${name} SOURCES ${template} FOLDER ${PROJECT_BINARY_DIR}/templates)
endforeach()
