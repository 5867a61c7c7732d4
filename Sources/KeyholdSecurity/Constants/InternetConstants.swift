// NSString is not Sendable because it has a mutable subclass. These never change.

// MARK: Protocols

/// The scheme `ftp`.
nonisolated(unsafe) public let kSecAttrProtocolFTP: CFString = "ftp "
/// The scheme `ftp-account`.
nonisolated(unsafe) public let kSecAttrProtocolFTPAccount: CFString = "ftpa"
/// The scheme `http`.
nonisolated(unsafe) public let kSecAttrProtocolHTTP: CFString = "http"
/// The scheme `irc`.
nonisolated(unsafe) public let kSecAttrProtocolIRC: CFString = "irc "
/// The scheme `nntp`.
nonisolated(unsafe) public let kSecAttrProtocolNNTP: CFString = "nntp"
/// The scheme `pop3`.
nonisolated(unsafe) public let kSecAttrProtocolPOP3: CFString = "pop3"
/// The scheme `smtp`.
nonisolated(unsafe) public let kSecAttrProtocolSMTP: CFString = "smtp"
/// The scheme `socks`.
nonisolated(unsafe) public let kSecAttrProtocolSOCKS: CFString = "sox "
/// The scheme `imap`.
nonisolated(unsafe) public let kSecAttrProtocolIMAP: CFString = "imap"
/// The scheme `ldap`.
nonisolated(unsafe) public let kSecAttrProtocolLDAP: CFString = "ldap"
/// The scheme `appletalk`.
nonisolated(unsafe) public let kSecAttrProtocolAppleTalk: CFString = "atlk"
/// The scheme `afp`.
nonisolated(unsafe) public let kSecAttrProtocolAFP: CFString = "afp "
/// The scheme `telnet`.
nonisolated(unsafe) public let kSecAttrProtocolTelnet: CFString = "teln"
/// The scheme `ssh`.
nonisolated(unsafe) public let kSecAttrProtocolSSH: CFString = "ssh "
/// The scheme `ftps`.
nonisolated(unsafe) public let kSecAttrProtocolFTPS: CFString = "ftps"
/// The scheme `https`.
nonisolated(unsafe) public let kSecAttrProtocolHTTPS: CFString = "htps"
/// The scheme `http-proxy`.
nonisolated(unsafe) public let kSecAttrProtocolHTTPProxy: CFString = "htpx"
/// The scheme `https-proxy`.
nonisolated(unsafe) public let kSecAttrProtocolHTTPSProxy: CFString = "htsx"
/// The scheme `ftp-proxy`.
nonisolated(unsafe) public let kSecAttrProtocolFTPProxy: CFString = "ftpx"
/// The scheme `smb`.
nonisolated(unsafe) public let kSecAttrProtocolSMB: CFString = "smb "
/// The scheme `rtsp`.
nonisolated(unsafe) public let kSecAttrProtocolRTSP: CFString = "rtsp"
/// The scheme `rtsp-proxy`.
nonisolated(unsafe) public let kSecAttrProtocolRTSPProxy: CFString = "rtsx"
/// The scheme `daap`.
nonisolated(unsafe) public let kSecAttrProtocolDAAP: CFString = "daap"
/// The scheme `eppc`.
nonisolated(unsafe) public let kSecAttrProtocolEPPC: CFString = "eppc"
/// The scheme `ipp`.
nonisolated(unsafe) public let kSecAttrProtocolIPP: CFString = "ipp "
/// The scheme `nntps`.
nonisolated(unsafe) public let kSecAttrProtocolNNTPS: CFString = "ntps"
/// The scheme `ldaps`.
nonisolated(unsafe) public let kSecAttrProtocolLDAPS: CFString = "ldps"
/// The scheme `telnets`.
nonisolated(unsafe) public let kSecAttrProtocolTelnetS: CFString = "tels"
/// The scheme `imaps`.
nonisolated(unsafe) public let kSecAttrProtocolIMAPS: CFString = "imps"
/// The scheme `ircs`.
nonisolated(unsafe) public let kSecAttrProtocolIRCS: CFString = "ircs"
/// The scheme `pop3s`.
nonisolated(unsafe) public let kSecAttrProtocolPOP3S: CFString = "pops"

// MARK: Authentication types

/// The authentication type `ntlm`.
nonisolated(unsafe) public let kSecAttrAuthenticationTypeNTLM: CFString = "ntlm"
/// The authentication type `msn`.
nonisolated(unsafe) public let kSecAttrAuthenticationTypeMSN: CFString = "msna"
/// The authentication type `dpa`.
nonisolated(unsafe) public let kSecAttrAuthenticationTypeDPA: CFString = "dpaa"
/// The authentication type `rpa`.
nonisolated(unsafe) public let kSecAttrAuthenticationTypeRPA: CFString = "rpaa"
/// The authentication type `basic`.
nonisolated(unsafe) public let kSecAttrAuthenticationTypeHTTPBasic: CFString = "http"
/// The authentication type `digest`.
nonisolated(unsafe) public let kSecAttrAuthenticationTypeHTTPDigest: CFString = "httd"
/// The authentication type `form`.
nonisolated(unsafe) public let kSecAttrAuthenticationTypeHTMLForm: CFString = "form"
/// The authentication type `default`.
nonisolated(unsafe) public let kSecAttrAuthenticationTypeDefault: CFString = "dflt"

/// The typed API's words for Apple's codes, where the two differ.
enum InternetWords {
    static let schemes: [String: String] = [
        "ftp ": "ftp", "ftpa": "ftp-account", "irc ": "irc", "sox ": "socks", "atlk": "appletalk", "afp ": "afp",
        "teln": "telnet", "ssh ": "ssh", "htps": "https", "htpx": "http-proxy", "htsx": "https-proxy",
        "ftpx": "ftp-proxy", "smb ": "smb", "rtsx": "rtsp-proxy", "ipp ": "ipp", "ntps": "nntps", "ldps": "ldaps",
        "tels": "telnets", "imps": "imaps", "pops": "pop3s",
    ]
    static let authenticationTypes: [String: String] = [
        "msna": "msn", "dpaa": "dpa", "rpaa": "rpa", "http": "basic", "httd": "digest", "dflt": "default",
    ]
}
