# shellcheck shell=bash
# The library's modules as a program outside this package sees them. Source it after common.sh; do not run it.

products=(Keyhold KeyholdFormats KeyholdSecurity KeyholdTesting)

# Builds the modules, and sets $built to their directory and $module_flags to the flags that find them.
# KEYHOLD_BIN names the directory of a finished debug build to use instead.
build_modules() {
    : "${repository:?}"
    if [[ ${KEYHOLD_BIN:-} ]]; then
        built=$(realpath -e "$KEYHOLD_BIN")
    else
        swift build --package-path "$repository" >&2
        built=$(swift build --package-path "$repository" --show-bin-path)
    fi
    local map flag
    module_flags=(-I "$built/Modules" -module-cache-path "$built/ModuleCache")
    for map in "$repository"/Sources/C*/module.modulemap "$built"/C{Linux,FaultyToken}.build/module.modulemap; do
        module_flags+=(-Xcc "-fmodule-map-file=$map")
    done
    for flag in $(pkg-config --cflags-only-I libcrypto p11-kit-1 sqlite3); do module_flags+=(-Xcc "$flag"); done
}

# Writes each product's public symbols to DIRECTORY/PRODUCT. Keyhold's include those that it re-exports.
# Further arguments go to the extractor.
extract_symbol_graphs() {
    local directory=$1 triple product reexported
    triple=$(swiftc -print-target-info | sed -n 's/.*"triple": "\(.*\)".*/\1/p')
    for product in "${products[@]}"; do
        mkdir -p "$directory/$product"
        reexported=()
        [[ $product != Keyhold ]] || reexported=("-experimental-allowed-reexported-modules=KeyholdBase,KeyholdCrypto")
        swift-symbolgraph-extract -module-name "$product" -target "$triple" "${module_flags[@]}" "${@:2}" \
            "${reexported[@]}" -output-dir "$directory/$product"
    done
}
