"""The FlatBuffers files of Java's SameDiff. Importing a module of ops enters their rules."""

from samediff.formats.flatbuffers import custom_ops, legacy_ops
from samediff.formats.flatbuffers.model import import_model

__all__ = ["custom_ops", "import_model", "legacy_ops"]
