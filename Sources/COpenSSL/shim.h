#pragma once

// OpenSSL 3 has no successor to its constant-time OAEP decoder, which tokens that only do raw RSA need.
#define OPENSSL_SUPPRESS_DEPRECATED

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>
#include <openssl/x509v3.h>

// Swift cannot import function-like macros.
static inline void keyhold_clear_free(void *bytes, size_t count) { OPENSSL_clear_free(bytes, count); }
static inline long keyhold_bio_contents(BIO *bio, char **bytes) { return BIO_get_mem_data(bio, bytes); }
static inline X509 *keyhold_shift_certificate(STACK_OF(X509) *stack) { return sk_X509_shift(stack); }
static inline void keyhold_free_certificates(STACK_OF(X509) *stack) { sk_X509_pop_free(stack, X509_free); }
