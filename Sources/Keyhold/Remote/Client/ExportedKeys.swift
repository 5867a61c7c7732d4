/// The keys that one write has taken from elsewhere, so that their guards ask the user once although the write restarts.
final class ExportedKeys {
    private var known: [ObjectIdentifier: (key: KeyHandle, material: KeyMaterial)] = [:]

    func material(of key: KeyHandle) throws -> KeyMaterial {
        let material = try known[ObjectIdentifier(key)]?.material ?? key.exportedMaterial()
        known[ObjectIdentifier(key)] = (key, material)
        return material
    }
}
