if(TARGET store_s3)
  trainhost_add_test(test_s3_address
    SOURCES s3_address.c ${PROJECT_SOURCE_DIR}/plugins/stores/s3/address.c
    LIBRARIES lib_web)
  target_include_directories(test_s3_address PRIVATE ${PROJECT_SOURCE_DIR}/plugins/stores)

  set(s3 ${PROJECT_SOURCE_DIR}/plugins/stores/s3)
  add_executable(s3_choices s3_choices.c ${s3}/address.c ${s3}/profile.c ${s3}/settings.c)
  target_link_libraries(s3_choices PRIVATE lib_web)
  target_include_directories(s3_choices PRIVATE ${PROJECT_SOURCE_DIR}/plugins/stores)
  set_target_properties(s3_choices PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
endif()
