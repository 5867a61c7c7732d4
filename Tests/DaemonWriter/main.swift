// Writes through a daemon until its input ends: DaemonWriter SOCKET ACCESS-GROUP RECONNECT-SECONDS
//
// It connects once, and prints a line for each write: its kind, the name of its items, and "ok" or an error's code.
import Glibc
import Keyhold

func write(_ kind: String, named name: String, to keychain: Keychain) throws {
    func password(_ service: String) -> GenericPassword {
        GenericPassword(service: service, account: name, value: Secret("value of \(name)"))
    }
    switch kind {
    case "key": try keychain.createKey(named: name)
    case "pair":
        try keychain.transaction {
            try $0.add(password("first"))
            try $0.add(password("second"))
        }
    default: try keychain.add(password("single"))
    }
}

let arguments: [String] = CommandLine.arguments
guard arguments.count == 4, let seconds = Int(arguments[3]) else {
    print("usage: DaemonWriter SOCKET ACCESS-GROUP RECONNECT-SECONDS")
    exit(2)
}
var options: Keychain.Options = Keychain.Options()
options.reconnectTimeout = .seconds(seconds)
let keychain: Keychain = try Keychain.connect(to: arguments[1], options: options).confined(to: [arguments[2]])
var input: pollfd = pollfd(fd: STDIN_FILENO, events: Int16(POLLIN), revents: 0)
for number in 1... {
    guard poll(&input, 1, 0) == 0 else { break }
    let kind = number.isMultiple(of: 25) ? "key" : number.isMultiple(of: 3) ? "pair" : "single"
    do {
        try write(kind, named: "\(number)", to: keychain)
        print(kind, number, "ok")
    } catch let error as KeychainError {
        print(kind, number, error.code.name)
        usleep(10_000)
    }
    fflush(nil)
}
