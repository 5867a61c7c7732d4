# shellcheck shell=bash
# What the scripts share: the Debian packages that Keyhold needs, and scratch keychains. Source it; do not run it.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

build_packages=(softhsm2 libp11-kit-dev p11-kit libssl-dev openssl libsqlite3-dev pkg-config)
test_packages=(
    opensc sqlite3 python3 python3-cryptography openssh-client libengine-pkcs11-openssl p11-kit-modules
    libtpm2-pkcs11-1 swtpm tpm2-abrmd libtss2-tcti-tabrmd0 libtss2-tcti-swtpm0 tpm2-tools dbus libnss3 libnss3-tools
    gcc postgresql libpq5 skopeo jq
    openssh-server git python3-jwt zsh fish man-db
    pcscd vsmartcard-vpcd ykcs11 yubico-piv-tool opencryptoki iproute2
    default-jre-headless pass gnupg putty-tools pgbouncer faketime systemd pinentry-tty pinentry-curses uidmap
    gnutls-bin default-jdk-headless osslsigncode sbsigntool systemd-boot-efi nginx-light
    libsecret-tools gnome-keyring python3-keyring python3-pytest
    age gpgv sqv rpm apt-utils docker-registry
)

# These shorten a program's start: types are found without parsing their names, and fewer pages are read and mapped.
quick_start_flags=(
    -Xswiftc -Xfrontend -Xswiftc -disable-concrete-type-metadata-mangled-name-accessors
    --disable-local-rpath
    -Xlinker --no-export-dynamic
    -Xswiftc -L -Xswiftc "$repository/.build/static/libraries"
)
# Only glibc 2.36 and later can load packed relocations.
if printf '%s\n' 'glibc 2.36' "$(getconf GNU_LIBC_VERSION)" | sort --check=quiet --version-sort; then
    quick_start_flags+=(-Xswiftc -use-ld=lld -Xlinker -z -Xlinker pack-relative-relocs)
fi

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Installs what a build needs, and any further packages that are named. Does nothing if they are all there.
prepare_to_build() {
    command -v swift > /dev/null || fail "Swift 6.1 or later is needed; see https://www.swift.org/install/linux/"
    local wanted=("${build_packages[@]}" "$@") missing=() as_root=() package
    if ! command -v dpkg-query > /dev/null; then
        echo "This is not Debian, so these packages are taken to be installed: ${wanted[*]}" >&2
        return
    fi
    for package in "${wanted[@]}"; do
        dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2> /dev/null | grep -qx installed ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo > /dev/null || fail "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    if [[ " ${missing[*]} " == *" vsmartcard-vpcd "* ]]; then
        # With this file the system's pcscd would load vpcd, which listens on every address. The tests bring their own.
        "${as_root[@]}" dpkg-divert --local --no-rename --divert /etc/vpcd.reader.conf.disabled /etc/reader.conf.d/vpcd
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

prepare_to_test() { prepare_to_build "${test_packages[@]}" "$@"; }

# Installs programs that Debian lacks, or has only in an older version, and puts them first on the PATH.
use_conda_programs() {
    local prefix=$repository/.build/conda
    command -v micromamba > /dev/null || fail "micromamba is needed, to install age 1.3 and cosign from conda-forge"
    [[ -x $prefix/bin/age && -x $prefix/bin/cosign ]] ||
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge 'age=1.3' 'cosign=3' >&2
    PATH=$prefix/bin:$PATH
}

# Builds products in a configuration (debug or release), and puts them on the PATH.
# KEYHOLD_BIN names a directory of programs to use instead.
build_products() {
    if [[ ${KEYHOLD_BIN:-} ]]; then
        PATH=$(realpath -e "$KEYHOLD_BIN"):$PATH
        return
    fi
    local build=(swift build --package-path "$repository" --configuration "$1") product
    # With the Swift runtime linked in, a program needs no toolchain and starts sooner. The flag would void a plain build.
    if [[ $1 != debug ]]; then
        build+=(--static-swift-stdlib --scratch-path "$repository/.build/static" "${quick_start_flags[@]}")
        # The runtime uses little of the C++ library, and loading all of it takes a fifth of the start. The linker
        # takes the archive only from a directory that lacks the shared library.
        mkdir -p "$repository/.build/static/libraries"
        ln -sf "$(clang -print-file-name=libstdc++.a)" "$repository/.build/static/libraries"
    fi
    for product in "${@:2}"; do "${build[@]}" --product "$product" >&2; done
    PATH=$("${build[@]}" --show-bin-path):$PATH
}

# Moves to a directory that is removed at exit, and keeps the user's own keychain and PIN out of reach.
enter_scratch_directory() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit
    unset KEYHOLD_PIN KEYHOLD_PIN_FILE CREDENTIALS_DIRECTORY KEYHOLD_DAEMON KEYHOLD_PINENTRY
    export KEYHOLD_HOME=$scratch/home
}
