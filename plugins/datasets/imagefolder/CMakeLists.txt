trainhost_add_plugin(dataset_imagefolder SOURCES catalog.c imagefolder.c split_folders.c strays.c
  LIBRARIES lib_dataset)
