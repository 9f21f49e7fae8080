trainhost_add_plugin(model_gpt2 SOURCES gpt2.c)
