trainhost_add_plugin(transform_resize SOURCES random_part.c resample.c resize.c
  LIBRARIES lib_image ALSO transform_random_resized_crop)
