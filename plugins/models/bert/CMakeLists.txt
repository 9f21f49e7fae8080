trainhost_add_plugin(model_bert SOURCES bert.c)
