#pragma once

// Only the header is wanted. Finding it through pkg-config would also link p11-kit, which slows every start.
#if __has_include(<p11-kit-1/p11-kit/pkcs11.h>)
#include <p11-kit-1/p11-kit/pkcs11.h>
#elif __has_include(<p11-kit/pkcs11.h>)
#include <p11-kit/pkcs11.h>
#else
#error "p11-kit's headers are missing: install libp11-kit-dev, or pass their directory with -Xcc -I"
#endif
