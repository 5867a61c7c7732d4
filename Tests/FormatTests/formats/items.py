"""The records whose fields or values have a structure of their own: an authority's, and the Secret Service's."""

from datetime import datetime, timedelta

from cryptography import x509

from .notation import list_entries, named, number, parse, require


def moment(field):
    return datetime(1970, 1, 1) + timedelta(microseconds=number(field))


def issued(fields, details):
    """Checks what a record says of a certificate against the certificate, and gives its subject."""
    certificate = x509.load_der_x509_certificate(details[162])
    extension = certificate.extensions.get_extension_for_class
    hosts = extension(x509.SubjectAlternativeName).value.get_values_for_type(x509.DNSName)
    pairs = [
        (fields[42], certificate.issuer.public_bytes()),
        (number(fields[43]), certificate.serial_number),
        (details[163].decode(), certificate.subject.rfc4514_string()),
        (details[164].decode(), certificate.issuer.rfc4514_string()),
        ([name[4:] for name in details[165].decode().split() if name.startswith("DNS:")], hosts),
        (moment(details[166]), certificate.not_valid_before),
        (moment(details[167]), certificate.not_valid_after),
        (bool(details.get(168)), extension(x509.BasicConstraints).value.ca),
    ]
    require(all(said == found for said, found in pairs), "an authority's record differs from its certificate")
    return details[163].decode()


def authority_records(records):
    key_names = {fields[45]: fields[54].decode() for _, fields, _ in records if 54 in fields}
    subjects = {}
    for _, fields, value in records:
        if 160 not in fields:
            continue
        kind, details, authority = number(fields[160]), parse(value), key_names[fields[161]]
        marks = (number(fields[40]) - 1000, number(fields[44]), bool(fields[56]), fields.get(41), fields.get(45))
        require(marks == (kind, kind, True, None, None), "an authority's record could be taken for a certificate")
        require(not any(name.startswith("unknown") for name in named(details)), "the page lacks a field")
        if kind == 1:
            subjects[fields[43]] = issued(fields, details)
            yield f"{authority} issued {subjects[fields[43]]}"
        elif kind == 2:
            yield f"{authority} revoked {subjects[fields[43]]} for reason {number(details[170])}"
        else:
            require(number(details[171]) > 0, "a list has no number")
            yield f"{authority} made a list"


def secret_service_items(records):
    for _, fields, _ in records:
        if 36 in fields:
            entries = list_entries(fields[36])
            names, values = entries[::2], entries[1::2]
            require(names == sorted(names) and len(names) == len(values), "an item's attributes are out of order")
            attributes = b" ".join(name + b"=" + value for name, value in zip(names, values))
            yield f"an item of {fields.get(37, b'text/plain').decode()} has {attributes.decode()}"
