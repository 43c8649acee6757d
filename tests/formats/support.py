"""What the tests of files share."""

import json
import zipfile

from samediff import SameDiff


def reloaded(sd, folder):
    sd.save(folder / "model.sd")
    return SameDiff.load(folder / "model.sd", sd.backend)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def document_of(path):
    return json.loads(members_of(path)["samediff.json"])


def write_members(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def rewritten(path, document):
    """The file with another document, and checksums to match."""
    return write_members(path, members_of(path) | {"samediff.json": json.dumps(document)})
