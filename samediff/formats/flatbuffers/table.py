"""The table of rules. A custom op's attributes are its vectors `ints`, `floats` and `bools`."""

from samediff.formats.importing.rules import Rules

RULES = Rules("SameDiff")
