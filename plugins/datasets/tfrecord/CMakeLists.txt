trainhost_add_plugin(dataset_tfrecord SOURCES example.c tfds.c tfrecord.c LIBRARIES lib_dataset)
