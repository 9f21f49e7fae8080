trainhost_add_plugin(dataset_mnist SOURCES files.c idx.c mnist.c LIBRARIES lib_dataset)
