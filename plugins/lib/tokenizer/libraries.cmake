# Sets TOKENIZER_FOUND, in each folder that needs lib_tokenizer. 10.40 added \p{White_Space}.
pkg_check_modules(TOKENIZER QUIET IMPORTED_TARGET libpcre2-8>=10.40)
set(TOKENIZER_PACKAGES "libpcre2-dev 10.40 or later")
