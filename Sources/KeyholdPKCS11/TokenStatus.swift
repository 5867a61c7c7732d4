internal import CPKCS11
import KeyholdBase

extension KeychainError {
    /// Explains what a PKCS#11 function returned. Codes that mean a lost connection all become `tokenAbsent`.
    init(status: CK_RV, from function: StaticString) {
        let pin = "check the PIN, since wrong tries can lock a token"
        let rights = "check the rights of the user that the PIN belongs to"
        let connect = "check that the token is plugged in or reachable"
        let other = "choose another type or algorithm, or an exportable key"
        let vendor = "check the token with `keyhold token show`, and the module's own log"
        let (name, code, reason, nextStep): (String, Code, String, String) =
            switch status {
            case CKR_PIN_INCORRECT: ("CKR_PIN_INCORRECT", .incorrectPIN, "the token rejected the PIN", pin)
            case CKR_PIN_INVALID:
                ("CKR_PIN_INVALID", .incorrectPIN, "the PIN holds characters that the token does not take", pin)
            case CKR_PIN_LEN_RANGE:
                ("CKR_PIN_LEN_RANGE", .incorrectPIN, "the PIN is too short or too long for the token", pin)
            case CKR_PIN_LOCKED:
                (
                    "CKR_PIN_LOCKED", .pinLocked, "the token has locked its PIN",
                    "unblock it with the security officer's PIN or the PUK, in the vendor's tool"
                )
            case CKR_PIN_EXPIRED:
                ("CKR_PIN_EXPIRED", .pinLocked, "the PIN has expired", "set a new one with the vendor's tool")
            case CKR_USER_PIN_NOT_INITIALIZED:
                (
                    "CKR_USER_PIN_NOT_INITIALIZED", .tokenFailed, "the token has no user PIN yet",
                    "set one with the vendor's tool or `pkcs11-tool --init-pin`"
                )
            case CKR_USER_NOT_LOGGED_IN:
                (
                    "CKR_USER_NOT_LOGGED_IN", .notPermitted, "the token wants more than this login for this", rights
                )
            case CKR_USER_TYPE_INVALID:
                ("CKR_USER_TYPE_INVALID", .notPermitted, "the token wants another kind of user for this", rights)
            case CKR_USER_ANOTHER_ALREADY_LOGGED_IN:
                (
                    "CKR_USER_ANOTHER_ALREADY_LOGGED_IN", .busy, "another kind of user is logged in to the token",
                    "wait for the other program to finish"
                )
            case CKR_ACTION_PROHIBITED:
                ("CKR_ACTION_PROHIBITED", .notPermitted, "the token's policy forbids this", rights)
            case CKR_FUNCTION_REJECTED:
                ("CKR_FUNCTION_REJECTED", .notPermitted, "the token refused the request", rights)
            case CKR_KEY_FUNCTION_NOT_PERMITTED:
                (
                    "CKR_KEY_FUNCTION_NOT_PERMITTED", .notPermitted, "the key may not be used for this",
                    "use a key that was made for it"
                )
            case CKR_TOKEN_WRITE_PROTECTED:
                ("CKR_TOKEN_WRITE_PROTECTED", .readOnly, "the token cannot be written", vendor)
            case CKR_SESSION_READ_ONLY: ("CKR_SESSION_READ_ONLY", .readOnly, "the token cannot be written", vendor)
            case CKR_DEVICE_REMOVED: ("CKR_DEVICE_REMOVED", .tokenAbsent, "the token was removed", connect)
            case CKR_DEVICE_ERROR: ("CKR_DEVICE_ERROR", .tokenAbsent, "the token does not answer", connect)
            case CKR_TOKEN_NOT_PRESENT: ("CKR_TOKEN_NOT_PRESENT", .tokenAbsent, "the token is not in its slot", connect)
            case CKR_SLOT_ID_INVALID: ("CKR_SLOT_ID_INVALID", .tokenAbsent, "the token's slot is gone", connect)
            case CKR_SESSION_HANDLE_INVALID:
                ("CKR_SESSION_HANDLE_INVALID", .tokenAbsent, "the token forgot the session", connect)
            case CKR_SESSION_CLOSED: ("CKR_SESSION_CLOSED", .tokenAbsent, "the token closed the session", connect)
            case CKR_CRYPTOKI_NOT_INITIALIZED:
                ("CKR_CRYPTOKI_NOT_INITIALIZED", .tokenAbsent, "the module was shut down", connect)
            case CKR_TOKEN_NOT_RECOGNIZED:
                (
                    "CKR_TOKEN_NOT_RECOGNIZED", .tokenFailed, "the module does not recognize the token",
                    "check that it is the right module, and that the token is initialized"
                )
            case CKR_SESSION_COUNT:
                ("CKR_SESSION_COUNT", .busy, "the token has no free session", "close other programs that use it")
            case CKR_DEVICE_MEMORY:
                ("CKR_DEVICE_MEMORY", .tokenFailed, "the token is full", "delete keys that are no longer needed")
            case CKR_HOST_MEMORY:
                (
                    "CKR_HOST_MEMORY", .tokenFailed, "the module ran out of memory, or cannot handle this size of key",
                    vendor
                )
            case CKR_OBJECT_HANDLE_INVALID:
                ("CKR_OBJECT_HANDLE_INVALID", .tokenFailed, "the key is no longer on the token", vendor)
            case CKR_KEY_HANDLE_INVALID:
                ("CKR_KEY_HANDLE_INVALID", .tokenFailed, "the key is no longer on the token", vendor)
            case CKR_FUNCTION_CANCELED:
                ("CKR_FUNCTION_CANCELED", .promptCancelled, "the request was cancelled at the token", "try again")
            case CKR_FUNCTION_NOT_SUPPORTED:
                ("CKR_FUNCTION_NOT_SUPPORTED", .unsupported, "the module does not have this function", other)
            case CKR_MECHANISM_INVALID:
                ("CKR_MECHANISM_INVALID", .unsupported, "the token does not have this algorithm", other)
            case CKR_MECHANISM_PARAM_INVALID:
                (
                    "CKR_MECHANISM_PARAM_INVALID", .unsupported, "the token does not have this form of the algorithm",
                    other
                )
            case CKR_CURVE_NOT_SUPPORTED:
                ("CKR_CURVE_NOT_SUPPORTED", .unsupported, "the token does not have this curve", other)
            case CKR_DOMAIN_PARAMS_INVALID:
                ("CKR_DOMAIN_PARAMS_INVALID", .unsupported, "the token does not have this curve", other)
            case CKR_KEY_NOT_WRAPPABLE:
                ("CKR_KEY_NOT_WRAPPABLE", .unsupported, "the token does not wrap this key", other)
            case CKR_KEY_SIZE_RANGE:
                ("CKR_KEY_SIZE_RANGE", .unsupported, "the token does not take this size of key", other)
            case CKR_KEY_TYPE_INCONSISTENT:
                ("CKR_KEY_TYPE_INCONSISTENT", .unsupported, "the key is of the wrong type for this", other)
            case CKR_ATTRIBUTE_TYPE_INVALID:
                ("CKR_ATTRIBUTE_TYPE_INVALID", .unsupported, "the token does not know an attribute of the key", other)
            case CKR_ATTRIBUTE_VALUE_INVALID:
                ("CKR_ATTRIBUTE_VALUE_INVALID", .unsupported, "the token refuses an attribute of the key", other)
            case CKR_ATTRIBUTE_READ_ONLY:
                ("CKR_ATTRIBUTE_READ_ONLY", .unsupported, "the token refuses an attribute of the key", other)
            case CKR_TEMPLATE_INCOMPLETE:
                ("CKR_TEMPLATE_INCOMPLETE", .unsupported, "the token needs attributes of its own to make a key", other)
            case CKR_TEMPLATE_INCONSISTENT:
                ("CKR_TEMPLATE_INCONSISTENT", .unsupported, "the token refuses this combination of attributes", other)
            case CKR_ARGUMENTS_BAD: ("CKR_ARGUMENTS_BAD", .tokenFailed, "the module refused the arguments", vendor)
            case CKR_DATA_LEN_RANGE:
                ("CKR_DATA_LEN_RANGE", .tokenFailed, "the token does not take input of this length", other)
            case CKR_DATA_INVALID: ("CKR_DATA_INVALID", .tokenFailed, "the token does not take this input", other)
            case CKR_OPERATION_ACTIVE:
                ("CKR_OPERATION_ACTIVE", .tokenFailed, "the session is still busy with another operation", vendor)
            case CKR_GENERAL_ERROR: ("CKR_GENERAL_ERROR", .tokenFailed, "the token failed without saying why", vendor)
            case CKR_FUNCTION_FAILED:
                ("CKR_FUNCTION_FAILED", .tokenFailed, "the token failed without saying why", vendor)
            default: ("0x" + String(status, radix: 16), .tokenFailed, "the token reported an error", vendor)
            }
        self.init(code, "\(reason) (\(function) returned \(name))", nextStep: nextStep, tokenStatus: status)
    }

    func hasStatus(_ statuses: CK_RV...) -> Bool { statuses.contains { $0 == tokenStatus } }

    var isAboutHandle: Bool { hasStatus(CKR_OBJECT_HANDLE_INVALID, CKR_KEY_HANDLE_INVALID) }

    var isAboutRoom: Bool { hasStatus(CKR_DEVICE_MEMORY) }

    var isAboutInput: Bool { hasStatus(CKR_DATA_LEN_RANGE, CKR_DATA_INVALID) }

    /// Whether the token turned the request down as such, so that another form of it is worth trying.
    var isRefusal: Bool { tokenStatus != nil && [.unsupported, .notPermitted, .tokenFailed].contains(code) }
}
