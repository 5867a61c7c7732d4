/// Seeded choices, which are the same at every run.
package struct Dice {
    private var state: UInt64

    package init(state: UInt64) { self.state = state }

    package mutating func roll(_ sides: Int) -> Int {
        // Knuth's MMIX generator, whose high bits are the good ones.
        state = state &* 6_364_136_223_846_793_005 &+ 1_442_695_040_888_963_407
        return Int(state >> 33) % sides
    }

    package mutating func pick<Value>(_ values: Value...) -> Value { values[roll(values.count)] }
}
