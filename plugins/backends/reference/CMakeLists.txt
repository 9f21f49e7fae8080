trainhost_add_plugin(backend_reference
  SOURCES reference.c convolution.c elementwise.c loss.c lstm.c normalization.c pooling.c
          selection.c
  LIBRARIES trainhost_ir COMPONENT host)
