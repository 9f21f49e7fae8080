trainhost_add_plugin(transform_random_crop SOURCES crop.c padding.c LIBRARIES lib_image
  ALSO transform_center_crop)
