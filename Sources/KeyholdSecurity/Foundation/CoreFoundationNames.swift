// swift-format-ignore-file: AlwaysUseLowerCamelCase

// Apple's Security brings these names with it, so files that import nothing else expect them.
@_exported import Foundation

/// Any object.
public typealias CFTypeRef = AnyObject
/// Text, which `as` converts to and from `String`.
public typealias CFString = NSString
/// Bytes, which `as` converts to and from `Data`.
public typealias CFData = NSData
/// A dictionary, which `as` converts from Swift's.
public typealias CFDictionary = NSDictionary
/// An array, which `as` converts from Swift's.
public typealias CFArray = NSArray
/// A number.
public typealias CFNumber = NSNumber
/// A truth value.
public typealias CFBoolean = NSNumber
/// A point in time.
public typealias CFDate = NSDate
/// An error whose code is an `OSStatus`.
public typealias CFError = NSError
/// A count or a position.
public typealias CFIndex = Int
/// The bits of a set of options.
public typealias CFOptionFlags = UInt
/// Tells the types of objects apart.
public typealias CFTypeID = UInt

/// Stands where Apple's calls take an allocator. There are no instances.
public final class CFAllocator: Sendable {
    private init() {}
}

/// The only allocator, which is `nil` on Apple's systems too.
public let kCFAllocatorDefault: CFAllocator? = nil

// Ported code writes these both with and without `!`, which only Apple's own declaration allows.
// swift-format-ignore: NeverUseImplicitlyUnwrappedOptionals
/// True, as an object.
public var kCFBooleanTrue: CFBoolean! { NSNumber(value: true) }

// swift-format-ignore: NeverUseImplicitlyUnwrappedOptionals
/// False, as an object.
public var kCFBooleanFalse: CFBoolean! { NSNumber(value: false) }

/// The object that stands for no value.
public var kCFNull: NSNull { NSNull() }

/// The type of `object`, to compare with `SecKeyGetTypeID()` and its like.
public func CFGetTypeID(_ object: CFTypeRef?) -> CFTypeID { object.map { CFTypeID(type(of: $0)) } ?? 0 }

/// Whether two objects have the same value.
public func CFEqual(_ first: CFTypeRef?, _ second: CFTypeRef?) -> Bool {
    (first as? NSObject)?.isEqual(second) ?? (first === second)
}

/// The error's domain, which is `NSOSStatusErrorDomain` for every error of this module.
public func CFErrorGetDomain(_ error: CFError) -> CFString! { NSString(string: error.domain) }

/// The error's status.
public func CFErrorGetCode(_ error: CFError) -> CFIndex { error.code }

/// The error's details.
public func CFErrorCopyUserInfo(_ error: CFError) -> CFDictionary! { error.userInfo as NSDictionary }

/// What went wrong, and what to do about it.
public func CFErrorCopyDescription(_ error: CFError) -> CFString! { NSString(string: error.localizedDescription) }

extension CFTypeID {
    init(_ type: AnyObject.Type) { self.init(bitPattern: ObjectIdentifier(type)) }
}
