trainhost_add_plugin(optimizer_muon SOURCES muon.c)
