"""Hashes and signs through python-pkcs11. Usage: signer.py MODULE THREADS"""

import hashlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pkcs11

threads = int(sys.argv[2])
token = pkcs11.lib(sys.argv[1]).get_token(token_label="keyhold")
sessions = [token.open(user_pin=os.environ["KEYHOLD_PIN"])] + [token.open() for _ in range(threads - 1)]
keys = [session.get_key(pkcs11.ObjectClass.PRIVATE_KEY, label="key-0") for session in sessions]
message = b"\x5a" * 256
# python-pkcs11 starts a module without locking, so two calls at once crash SoftHSM.
one_at_a_time = threading.Lock()


def sign(key, count):
    for _ in range(count):
        digest = hashlib.sha256(message).digest()
        with one_at_a_time:
            key.sign(digest, mechanism=pkcs11.Mechanism.ECDSA)


with ThreadPoolExecutor(threads) as pool:
    for line in sys.stdin:
        start = time.perf_counter_ns()
        list(pool.map(sign, keys, [int(line) // threads] * threads))
        print(time.perf_counter_ns() - start, flush=True)
