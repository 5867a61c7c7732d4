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
static inline void keyhold_free_certificates(STACK_OF(X509) *stack) { sk_X509_pop_free(stack, X509_free); }
static inline int keyhold_name_count(const GENERAL_NAMES *names) { return sk_GENERAL_NAME_num(names); }
static inline GENERAL_NAME *keyhold_name_at(const GENERAL_NAMES *names, int i) { return sk_GENERAL_NAME_value(names, i); }
static inline int keyhold_push_name(GENERAL_NAMES *names, GENERAL_NAME *name) { return sk_GENERAL_NAME_push(names, name); }
static inline void keyhold_free_extensions(STACK_OF(X509_EXTENSION) *list) {
    sk_X509_EXTENSION_pop_free(list, X509_EXTENSION_free);
}

// OpenSSL signs only with keys of its own. For a signature from a token, these fill in the fields that it would.
static inline int keyhold_set_algorithm(const X509_ALGOR *field, int nid, int parameter_type) {
    return X509_ALGOR_set0((X509_ALGOR *)field, OBJ_nid2obj(nid), parameter_type, NULL);
}

static inline int keyhold_set_signature(const ASN1_BIT_STRING *field, const unsigned char *bytes, int count) {
    ASN1_BIT_STRING *bits = (ASN1_BIT_STRING *)field;
#if OPENSSL_VERSION_MAJOR >= 4
    return ASN1_BIT_STRING_set1(bits, bytes, (size_t)count, 0);
#else
    // Without the flag, zero bits at the end would be dropped.
    bits->flags = (bits->flags & ~7L) | ASN1_STRING_FLAG_BITS_LEFT;
    return ASN1_STRING_set(bits, bytes, count);
#endif
}

// ASN.1 strings are opaque from OpenSSL 4 on, which changes their type in Swift. These spare Swift from naming it.
static inline int keyhold_set_request_signature(X509_REQ *request, const unsigned char *bytes, int count) {
    const ASN1_BIT_STRING *field;
    X509_REQ_get0_signature(request, &field, NULL);
    return keyhold_set_signature(field, bytes, count);
}

static inline int keyhold_set_certificate_signature(X509 *certificate, const unsigned char *bytes, int count) {
    const ASN1_BIT_STRING *field;
    X509_get0_signature(&field, NULL, certificate);
    return keyhold_set_signature(field, bytes, count);
}

static inline int keyhold_open_envelope(const X509_SIG *envelope, const char *pass, int pass_count, unsigned char **plain) {
    const X509_ALGOR *cipher;
    const ASN1_OCTET_STRING *data;
    int count = 0;
    X509_SIG_get0(envelope, &cipher, &data);
    const unsigned char *bytes = ASN1_STRING_get0_data(data);
    return PKCS12_pbe_crypt(cipher, pass, pass_count, bytes, ASN1_STRING_length(data), plain, &count, 0) ? count : -1;
}

static inline ASN1_STRING *keyhold_as_string(void *value) { return value; }
