trainhost_add_plugin(model_vit SOURCES vit.c)
