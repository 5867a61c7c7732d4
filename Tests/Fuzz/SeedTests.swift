import KeyholdBase
import Testing

@Suite struct FuzzSeedTests {
    @Test("A fuzz target accepts its seeds, and keeps its promises on their halves", arguments: FuzzTarget.all)
    func seedsAreAccepted(target: FuzzTarget) throws {
        let seeds = try target.seeds()
        #expect(!seeds.isEmpty)
        for seed in seeds {
            #expect(try target.run(seed), "\(seed.hex)")
            _ = try target.run(Bytes(seed.prefix(seed.count / 2)))
        }
    }
}
