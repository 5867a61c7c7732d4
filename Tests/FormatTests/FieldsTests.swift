import KeyholdBase
import KeyholdStore
import TestSupport
import Testing

@Suite struct FieldsTests {
    @Test("Fields behave as a dictionary does, and read back from their encoding", arguments: 1...20)
    func followADictionary(seed: UInt64) {
        var dice = Dice(state: seed)
        let names = [1, 2, 3, 255, 256, 60000, 65535].map { Field($0) }
        var fields = Fields()
        var model: [Field: Bytes] = [:]
        for step in 0..<200 {
            let name = names[dice.roll(names.count)]
            let value = dice.roll(4) == 0 ? nil : Bytes(repeating: UInt8(step), count: dice.pick(0, 1, 6, 300))
            fields[name] = value
            model[name] = value
            #expect(names.map { fields[$0] } == names.map { model[$0] })
            #expect(Fields(encoded: fields.encoded) == fields)
            #expect(fields.removing([name]).overlaid(with: fields.keeping([name])) == fields)
            #expect(fields.removingEmptyValues.satisfies(fields))
            #expect(!fields.satisfies(Fields([name: [255, 254]])))
        }
    }

    @Test(
        "A list that is cut short or out of order is damaged",
        arguments: [
            [0], [0, 1, 0, 0, 0], [0, 1, 0, 0, 0, 1], [0, 1, 255, 255, 255, 255, 7], [0, 0, 0, 0, 0, 0],
            [0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0], [0, 2, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0, 0],
        ] as [Bytes])
    func refusesDamage(encoded: Bytes) { #expect(Fields(encoded: encoded) == nil) }
}
