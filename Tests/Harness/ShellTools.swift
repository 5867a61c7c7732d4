/// Pieces of bash for tests that other programs judge.
package enum ShellTools {
    /// What every script starts with. Whatever it leaves running is ended with it.
    package static let prelude: String = #"""
        unset SSH_AUTH_SOCK "${!GIT_@}"
        export GIT_CONFIG_NOSYSTEM=1
        trap 'kill $(jobs -p) 2>/dev/null || :' EXIT
        trap 'echo "failed: $BASH_COMMAND" >&2' ERR
        awaits() { until grep -qs "$1" "$2"; do kill -0 $! || { cat "$2" >&2; return 1; }; sleep 0.02; done; }
        fails() {
            local wanted=$1 words=$2 status=0; shift 2
            "$@" >fails.out 2>fails.err || status=$?
            [[ $status == "$wanted" && ! -s fails.out ]] && grep -qF -- "$words" fails.err && return
            echo "$* gave $status, not $wanted and '$words': $(cat fails.err fails.out)" >&2; return 1
        }
        # Ed25519 keys live in the store.
        create() { keyhold key create "$1" --type "$2" $([[ $2 != ed25519 ]] || echo --exportable); }
        agent() {
            export SSH_AUTH_SOCK=$PWD/agent.sock; rm -f agent.log
            keyhold ssh agent --socket "$SSH_AUTH_SOCK" "$@" 2>agent.log & awaits listening agent.log
        }

        """#

    /// Starts sshd on a free loopback port with `host` as its key, and defines `login`.
    package static let sshServer: String = #"""
        # As root, sshd insists on this empty directory, which its service would make.
        if ((EUID == 0)); then mkdir -p /run/sshd; fi
        port=$(/usr/bin/python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
        printf '%s\n' "ListenAddress 127.0.0.1:$port" "HostKey $PWD/host" "HostCertificate $PWD/host-cert.pub" \
            "AuthorizedKeysFile $PWD/authorized" "TrustedUserCAKeys $PWD/ca.pub" "SetEnv HOME=$PWD" 'PidFile none' 'StrictModes no' \
            'UsePAM no' 'PermitUserRC no' 'AuthenticationMethods publickey' > sshd_config
        /usr/sbin/sshd -D -e -f sshd_config 2>sshd.log & awaits 'Server listening' sshd.log
        printf '%s\n' 'HostName 127.0.0.1' "Port $port" 'HostKeyAlias server.test' "UserKnownHostsFile $PWD/known" 'BatchMode yes' \
            'GlobalKnownHostsFile /dev/null' 'StrictHostKeyChecking yes' 'IdentitiesOnly yes' "IdentityFile $PWD/id.pub" \
            'KexAlgorithms curve25519-sha256' > ssh_config
        login() { ssh -F ssh_config server "$@"; }

        """#
}
