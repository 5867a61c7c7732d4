"""Holds the interface listings to every line that a release has had.

    released_lines.py check RELEASES LISTINGS
    released_lines.py freeze RELEASES LISTINGS VERSION

The directory RELEASES has a file for each release, with a short hash of each line that the release added. So the check
needs neither the repository's history nor a second copy of the listings.
"""

import hashlib
import re
import sys
import textwrap
from pathlib import Path


def lines_in(listings):
    """For each listing's name, its lines by their hashes."""
    return {
        file.name: {hashlib.sha256(line.encode()).hexdigest()[:8]: line for line in file.read_text("utf-8").splitlines()}
        for file in sorted(listings.iterdir())
        if file.suffix in (".txt", ".list")
    }


def released(releases):
    """Each release's version, with the name of a listing and the hashes of the lines that it added there."""
    for file in sorted(releases.glob("*.hashes")):
        for paragraph in file.read_text("utf-8").split("\n\n")[1:]:
            name, *hashes = paragraph.split()
            yield file.stem, name, hashes


def losses(releases, listed):
    """A hash does not give its line back, so each lost line is named by the nearest one before it that is left."""
    for version, name, hashes in released(releases):
        lines, place = listed.get(name, {}), "at its start"
        for digest in hashes:
            if digest in lines:
                place = f"after: {lines[digest]}"
            else:
                yield f"{name} has lost a line of {version}, {place}"


def freeze(releases, listed, version):
    file = releases / f"{version}.hashes"
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        sys.exit(f"{version!r} is not a version; give one such as 1.1.0")
    if file.exists():
        sys.exit(f"{file} exists. If {version} is not published yet, delete that file and freeze it again.")
    known = {(name, digest) for _, name, hashes in released(releases) for digest in hashes}
    paragraphs = [f"The lines that Keyhold {version} added to each listing, by the first 8 hex digits of their SHA-256."]
    for name, lines in listed.items():
        added = [digest for digest in lines if (name, digest) not in known]
        paragraphs.append("\n".join([name, *textwrap.wrap(" ".join(added), 120)]))
    file.write_text("\n\n".join(paragraphs) + "\n", "utf-8")


def main(action, releases, listings, version=None):
    releases, listed = Path(releases), lines_in(Path(listings))
    if action == "freeze":
        freeze(releases, listed, version)
    elif not any(released(releases)):
        sys.exit(f"{releases} has no release, so nothing can be checked. Restore its files.")
    elif lost := list(losses(releases, listed)):
        sys.exit("\n".join(lost))


if __name__ == "__main__":
    main(*sys.argv[1:])
