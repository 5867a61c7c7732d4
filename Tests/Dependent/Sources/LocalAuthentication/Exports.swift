@_exported import KeyholdSecurity
