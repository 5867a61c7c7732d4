import Harness
import Testing

extension Workspace {
    /// A user with a key, a secret and no PIN at hand but the file `pin`, whose pinentry is a script.
    ///
    /// The script adds what it is told to `shown`. For each prompt it takes the next line of `answers`: a PIN, `cancel`, or
    /// `hang` to write its process ID to `hanging` and wait. The daemon ends when the directory is removed.
    static func withPinentry() throws -> Workspace {
        var user = try Workspace.withKey()
        try user.run("keyhold key create guarded --presence; printf kept | keyhold secret set app")
        try user.write(Workspace.pin, to: "pin")
        try user.write(
            #"""
            #!/bin/bash
            cd "$(dirname "$0")"
            echo 'OK Pleased to meet you'
            while read -r line; do
                echo "$line" >> shown
                if [[ $line == GETPIN ]]; then
                    answer=$(head -1 answers); sed -i 1d answers
                    case $answer in
                        '' | cancel) echo 'ERR 83886179 Operation cancelled <Pinentry>'; continue ;;
                        hang) echo $$ > hanging; sleep 100 ;;
                        *) echo "D ${answer// /%20}" ;;
                    esac
                fi
                echo OK
            done
            """#, to: "pinentry")
        try user.run("chmod +x pinentry; touch answers shown")
        (user.environment["KEYHOLD_PIN"], user.environment["KEYHOLD_PINENTRY"]) = (nil, user.path("pinentry"))
        return user
    }

    func willAnswer(_ answers: String...) throws {
        try write(answers.map { "\($0)\n" }.joined(), to: "answers")
        try write("", to: "shown")
    }

    var shown: String { get throws { try run("cat shown") } }
}
