trainhost_add_plugin(model_unet SOURCES unet.c)
