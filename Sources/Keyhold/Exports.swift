// Errors, secrets, key types and algorithms are declared in the layers that use them, and are part of this API.
@_exported import KeyholdBase
@_exported import KeyholdCrypto
