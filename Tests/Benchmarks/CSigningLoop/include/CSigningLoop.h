#pragma once

// The least that a PKCS#11 client can do to sign: the yardstick for Keyhold's own speed.

/// Starts a module, logs in to its first token and finds its one EC private key. Returns 0, or a `CKR_` code.
unsigned long signing_loop_open(const char *module_path, const char *pin);

/// Signs a ready-made 32-byte digest `count` times with that key. Returns 0, or a `CKR_` code.
unsigned long signing_loop_run(long count);
