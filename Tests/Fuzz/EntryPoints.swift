// What libFuzzer calls. KEYHOLD_FUZZ_TARGET picks the target, and KEYHOLD_FUZZ_SEEDS names a directory for its seeds.
// With no target named, the program lists them.
import Glibc
import KeyholdBase

private let chosen: FuzzTarget = {
    guard let name = ProcessEnvironment["KEYHOLD_FUZZ_TARGET"] else {
        for target in FuzzTarget.all { print(target.name) }
        exit(0)
    }
    guard let target = FuzzTarget.all.first(where: { $0.name == name }) else {
        print("there is no target \(name.quoted); choose one of \(FuzzTarget.all)")
        exit(2)
    }
    return target
}()

private func crashingOnError(_ body: () throws -> Void) -> Int32 {
    do {
        try body()
        return 0
    } catch {
        fatalError("\(chosen): \(error)")
    }
}

@_cdecl("LLVMFuzzerInitialize")
public func writeSeeds(_: UnsafeMutableRawPointer?, _: UnsafeMutableRawPointer?) -> Int32 {
    let target = chosen
    return crashingOnError {
        guard let directory = ProcessEnvironment["KEYHOLD_FUZZ_SEEDS"] else { return }
        for (number, seed) in try target.seeds().enumerated() {
            try FileSystem.replace("\(directory)/seed-\(number)", with: seed)
        }
    }
}

@_cdecl("LLVMFuzzerTestOneInput")
public func testOneInput(_ start: UnsafePointer<UInt8>?, _ count: Int) -> Int32 {
    crashingOnError { _ = try chosen.run(Bytes(UnsafeBufferPointer(start: start, count: count))) }
}
