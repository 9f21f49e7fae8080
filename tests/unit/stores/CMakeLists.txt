if(TARGET store_s3)
  trainhost_add_test(test_s3_address
    SOURCES s3_address.c ${PROJECT_SOURCE_DIR}/plugins/stores/s3/address.c
    LIBRARIES lib_web)
  target_include_directories(test_s3_address PRIVATE ${PROJECT_SOURCE_DIR}/plugins/stores)
endif()
