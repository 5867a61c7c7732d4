// Everything here extends Keyhold's own types, so one import serves.
@_exported import Keyhold
