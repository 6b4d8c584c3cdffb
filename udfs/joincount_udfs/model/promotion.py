"""Which families of types may meet, and in which. Comparisons and functions both go by it."""

from collections.abc import Iterable

from joincount_udfs.model.datatypes import Family, Semantics

_MEET_IN = {
    (Family.INTEGER, Family.DECIMAL): Family.DECIMAL,
    (Family.INTEGER, Family.FLOAT): Family.DOUBLE,
    (Family.INTEGER, Family.DOUBLE): Family.DOUBLE,
    (Family.DECIMAL, Family.FLOAT): Family.DOUBLE,
    (Family.DECIMAL, Family.DOUBLE): Family.DOUBLE,
    (Family.FLOAT, Family.DOUBLE): Family.DOUBLE,
    (Family.DATE, Family.TIMESTAMP): Family.TIMESTAMP,
    (Family.DATE, Family.INSTANT): Family.INSTANT,
    (Family.TIMESTAMP, Family.INSTANT): Family.INSTANT,
    (Family.UUID, Family.TEXT): Family.TEXT,
    (Family.UUID, Family.BINARY): Family.BINARY,
    (Family.TEXT, Family.BINARY): Family.BINARY,
}
_WITHOUT_ANSI = _MEET_IN | {(Family.INTEGER, Family.FLOAT): Family.FLOAT}


def common_family(families: Iterable[Family], semantics: Semantics) -> Family | None:
    """None if they have none. A null meets anything."""
    rules, common = _WITHOUT_ANSI if semantics.is_ansi is False else _MEET_IN, Family.NULL
    for family in families:
        if common == Family.NULL:
            common = family
        elif family not in (common, Family.NULL):
            if not (met := rules.get((common, family)) or rules.get((family, common))):
                return None
            common = met
    return common
