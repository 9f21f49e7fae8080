trainhost_add_fuzzer(run_config SOURCES run_config.c LIBRARIES trainhost_core)
target_link_options(fuzz_run_config PRIVATE LINKER:--wrap=registry_load)

trainhost_add_fuzzer(safetensors SOURCES safetensors.c LIBRARIES trainhost_core)
trainhost_add_fuzzer(secret SOURCES secret.c LIBRARIES trainhost_core)
target_link_options(fuzz_secret PRIVATE LINKER:--wrap=getrandom)
trainhost_add_fuzzer(url SOURCES url.c LIBRARIES trainhost_core)
