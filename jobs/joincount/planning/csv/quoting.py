"""How a table's CSV was written, from the signs in all of its rows. Rows that read two ways are refused."""

from joincount_udfs.model.datatypes import Sign
from joincount_udfs.model.report import Doubt, Fault, TableReport


def proven_escaping(seen: TableReport) -> Sign | None:
    proven = seen.signs & {Sign.BACKSLASHES, Sign.DOUBLED_QUOTES}
    return min(proven) if len(proven) == 1 else None


def first_doubt(seen: TableReport) -> Fault | None:
    """Of those that a whole scan leaves open."""
    is_open = {
        Doubt.ESCAPE: proven_escaping(seen) is None,
        Doubt.QUOTE: Sign.QUOTED_SEPARATORS not in seen.signs,
        Doubt.COMMENT: Sign.COMMENTS in seen.signs,
        Doubt.RAGGED: Sign.COMMENTS not in seen.signs,
    }
    return min((fault for doubt, fault in seen.doubts.items() if is_open[doubt]), default=None)
