# Sets WEB_FOUND. The stores include this too, because their folders are read before this one.
pkg_check_modules(WEB QUIET IMPORTED_TARGET libcurl>=7.68 libcrypto jansson)
set(WEB_PACKAGES "libcurl4-openssl-dev, libssl-dev and libjansson-dev")
