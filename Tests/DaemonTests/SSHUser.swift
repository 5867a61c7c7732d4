import Harness

extension Workspace {
    /// A user with no keychain yet, whose PIN is in the file `pin` and not in the environment.
    ///
    /// Their pinentry adds what it shows to `prompts`, and does what the file `answer` says: pin, cancel or hang.
    static func ofSSHUser() throws -> Workspace {
        var user = try Workspace(environment: ["LC_ALL": "C.UTF-8"], pin: pin)
        user.environment["KEYHOLD_PIN"] = nil
        user.environment.merge([
            "HOME": user.path, "XDG_CONFIG_HOME": user.path(".config"), "XDG_RUNTIME_DIR": user.path("run"),
            "KEYHOLD_PINENTRY": user.path("pinentry"), "SSH_ASKPASS": user.path("askpass"),
            "SSH_ASKPASS_REQUIRE": "force",
        ]) { $1 }
        user.launcher = ["timeout", "120"]
        try user.write(pin, to: "pin")
        try user.write("#!/bin/sh\necho \"$PASSWORD\"\n", to: "askpass")
        try user.write(
            #"""
            #!/bin/bash
            cd "$(dirname "$0")"; echo OK
            while read -r command rest; do
                case $command:$(< answer) in
                    SETDESC:*) echo "$rest" >> prompts ;;
                    GETPIN:pin) { env; ls -l /proc/$$/fd; } > pinentry.inherited; echo "D $(< pin)" ;;
                    GETPIN:cancel) echo 'ERR 83886179 Operation cancelled'; continue ;;
                    GETPIN:hang) echo $$ > pinentry.pid; sleep 130 ;;
                esac
                echo OK
            done
            """#, to: "pinentry")
        user.prelude =
            ShellTools.prelude + #"""
                unset KEYHOLD_DAEMON KEYHOLD_PIN_FILE
                chmod +x pinentry askpass; mkdir -p -m 700 run; echo pin > answer; : > prompts
                field() { /usr/bin/python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"; }
                unlock() { SSH_AUTH_SOCK=$(keyhold unlock --pin-file pin --json | field sshSocket); export SSH_AUTH_SOCK; }
                serve() { rm -f daemon.log; keyhold daemon "$@" 2> daemon.log & awaits listening daemon.log; }
                public() { keyhold key public "$1" --format ssh -o "${2:-$1}.pub"; chmod 600 "${2:-$1}.pub"; }
                # The names of the keys that the agent lists, with +cert for a certificate.
                listed() { { ssh-add -L || :; } | awk '/^(ssh|ecdsa)-/ { printf "%s%s ", $3, $1 ~ /cert/ ? "+cert" : "" } END { print "." }'; }

                """#
        return user
    }
}
