"""Files in which a guess would give a wrong count without a word: each is read rightly, or refused."""

import uuid

from input_files import MANY, Case, filtered, joined, late, parquet

IN_ORDER = "t1.b > t2.b"
MAY_BE_A_HEADER = ("may or may not be a header", "--no-header")
TWO_STYLES = ("'1.10'", "--type 'a=text'")


def itself(text, expected, on="t1.a = t2.a", **options):
    return Case(text, expected, text, {"on": on, **options})


def ordered(*cells):
    return itself("a,b\n" + "".join(f'1,"{cell}"\n' for cell in cells), ("--type 'b=text'",), IN_ORDER)


HEADERS = {
    "a first row with a column's letter": itself("1,A,12B\n1,I,15\n2,A,6\n2,A,7\n", 8),
    "a later row with a column's letter": itself("1|17|N\n1|36|N\n3|27|A\n", 5),
    "a later row with a letter among words": itself("1,none\n1,some\n3,a\n", 5),
    "grades that spell both columns": itself("1,5,A,B\n1,6,B,B\n1,7,C,A\n", 3, "t1.a = t2.a and t1.b > t2.b"),
    "a letter in its own column": itself("A,1\nB,2\nA,3\n", 5),
    "a letter among words alone": itself("ann,A\nbo,C\n", MAY_BE_A_HEADER),
    "a letter beside an empty cell": itself("A,\nB,2\nC,3\n", MAY_BE_A_HEADER),
    "a letter beside a placeholder": itself("A,None\nA,2\nA,3\n", MAY_BE_A_HEADER),
    "blood groups": itself("A,bob\nAB,al\nO,cy\n", MAY_BE_A_HEADER),
    "grades with signs": itself("A,x\nB+,y\nC-,z\n", MAY_BE_A_HEADER),
    "a column of grades": itself("A\nB\nC\n", MAY_BE_A_HEADER),
    "a column of grades, said to be data": itself("A\nB\nC\n", 3, header=False),
    "one letter among numbers": itself("1,A\n1,7\n2,8\n", MAY_BE_A_HEADER),
    "a header of letters over letters": itself("A,B\nX,Y\nX,Z\n", 4),
    "a header with a year in it": itself("a,b,2024\n1,2,3\n1,4,5\n", 4),
    "a header with a letter in second place": itself("name,a\nann,x1\nbo,x1\n", 4),
    "a row that is the header in quotes": itself('a,b\n"a""","b"""\n"""a""","""b"""\nx,y\n', 3),
    "a row of lone quotes": itself('a,b\n"""",""""\nx,y\n', 2),
    "a BED file for a browser": itself(
        '# peaks\nbrowser position chr1:1-9\nbrowser hide all\ntrack name="p" color=0,9\nchr1\t6\nchr1\t4\n',
        4,
    ),
    "a column named track": itself("track\tb\nx\t1\n", 1, "t1.track = t2.track"),
    "a delimiter that every row escapes": itself("x\\|y|1\nx\\|z|2\n", ("--escape",)),
    "the same, said to be escaped": itself("x\\|y|1\nx\\|z|2\n", 2, quote="none", escape="\\"),
}
COMMENTS = {
    "a short row that starts with #": itself("a,b,c\nx,1,1\n#ff0000,12\n", ("line 3", "--comment")),
    "a long row that starts with #": itself("a,b\nx,1\n#1,2,3\n", ("line 3", "--comment")),
    "a short first row that starts with #": itself("#ff0000,12\n#00ff00,1,1\nx,1,1\n", ("line",)),
    "a comment with commas, among others": itself("a,b\nx,1\n# one, two, three\n# the end\n", 1),
    "a comment with commas, below others": itself("# made by\na,b\nx,1\n# one, two, three\n", 1),
    "a comment among aligned columns": itself("a b\n1 1\n# one two three\n1 2\n", 4),
}
CODES = {
    "codes that differ in trailing zeros": itself("a,b\n1.1,1\n1.10,2\n1.2,3\n", TWO_STYLES),
    "the same, far apart": itself(late("1.1,1", "1.10,1"), TWO_STYLES),
    "the same, with decimal commas": itself("a;b\n1,1;1\n1,10;2\n", TWO_STYLES),
    "the same, under <>": Case("a,b\n1.1,1\n1.10,1\n", TWO_STYLES, options={"on": "t1.a <> t2.a"}),
    "the same, against a constant": filtered("a\n1.1\n1.10\n", "t1.a = '1.10'", TWO_STYLES),
    "the same, said to be text": itself("a,b\n1.1,1\n1.10,2\n", 2, type="a=text"),
    "the same, said to be numbers": itself("a,b\n1.1,1\n1.10,2\n", 4, type="a=double"),
    "a code with an exponent": itself("a,b\n12E3,1\n12000,2\n", TWO_STYLES),
    "a late code with an exponent": itself(late("12000.0,1", "12E3,1"), TWO_STYLES),
    "codes with two exponents": itself("a,b\n0E1,1\n0E2,2\n", TWO_STYLES),
    "codes past the least double": itself("a,b\n1E-400,1\n2E-400,2\n", ("1E-400", "--type")),
    "codes past the greatest double": itself("a,b\n1E400,1\n2E400,2\n", ("1E400", "--type")),
    "places that differ between numbers": itself("a\n1.5\n2.50\n3.25\n", 3),
    "places that differ between tables": joined("a\n1.10\n2.00\n", "a\n1.1\n2.0\n", 2),
    "whole numbers with and without a point": itself("a\n1\n1.0\n1.00\n2.5\n", 10),
    "R's round numbers": itself("a\n1e+05\n" + "".join(f"{n}\n" for n in range(100_001, 120_000)), 20_000),
    "trailing zeros in a range": itself("a,b\n1,1.1\n1,1.10\n1,1.2\n", 2, IN_ORDER),
    "a large number with a fraction": itself(
        "a,b\n1,12345678901234567.25\n1,12345678901234567.5\n", 1, IN_ORDER
    ),
}
PRINTED_NULLS = {
    f"{word} in both keys": itself(f"a,b\nann,1\n{word},2\n{word},3\n", (word, "--null"))
    for word in ("None", "<NA>", "NaT", "(null)", "<nil>", "[NULL]")
} | {
    "<NA> among numbers": itself("a,b\n1,1\n<NA>,2\n2,3\n", ("<NA>", "--null")),
    "None, said to be null": itself("a,b\nann,1\nNone,2\nNone,3\n", 1, null="None"),
    "None in one key": joined("a\nann\nNone\n", "a\nann\n", 1),
    "words that only look like those": itself("a\nnone\nNat\nann\n", 3),
}
LOCALES = {
    "a decimal comma in another file": Case(
        {"de.csv": "a;b\n3;5,5\n", "us.csv": 'a,b\n3,"1,200"\n'}, ("1,200",)
    ),
    "thousands in another file": Case(
        {"de.csv": "a;b\n3;1.234.567\n", "us.csv": "a,b\n3,1.234\n"}, ("us.csv",)
    ),
    "a decimal point in another file": Case(
        {"de.csv": "a;b\n3;1.234\n", "us.csv": "a,b\n3,5.5\n"}, ("de.csv",)
    ),
    "marks that each file settles": Case({"de.csv": "a;b\n3;15,5\n", "us.csv": "a,b\n3,25.5\n"}, 3),
    "marks that a file like it settles": Case({"0.csv": "a;b\n3;15,5\n", "1.csv": "a;b\n3;25,500\n"}, 3),
    "the day first in another file": itself(
        {"de.csv": "a;b\n1;25/03/2024\n", "us.csv": "a,b\n1,02/04/2024\n"}, ("us.csv", "02/04/2024"), IN_ORDER
    ),
}
TIMES = {
    "one time without the offset": itself(
        "a,b\n1,2024-01-01 09:00:00-05:00\n1,2024-01-01 09:30:00\n",
        ("line 3", "09:30", "no offset"),
        IN_ORDER,
    ),
    "a late time without the offset": itself(
        late("1,2024-01-01T09:00:00+01:00", "1,2024-01-01"), (f"line {MANY + 2}", "no offset"), IN_ORDER
    ),
    "a late offset": itself(late("1,2024-01-01 09:00", "1,2024-01-01 09:00+01"), ("no offset",), IN_ORDER),
    "a time without the offset of UTC": itself("a,b\n1,2024-01-01 09:00Z\n1,2024-01-01 09:30\n", 1, IN_ORDER),
    "days without a year": ordered("Jan 9", "Feb 14", "April 3"),
    "syslog's times": ordered("Jan  9 10:00:00", "Feb  1 09:00:00"),
    "days in figures without a year": ordered("1/9", "10/2"),
    "months alone": ordered("March", "April"),
    "days of the week": ordered("Mon", "Friday"),
    "quarters": ordered("Q4 2023", "Q1 2024"),
    "months as keys": itself("a\nMarch\nApril\nMarch\n", 5),
    "names among which is a month": itself("a,b\n1,May\n1,Ann\n1,Bo\n", 3, IN_ORDER),
}
_ID = uuid.UUID(int=2**127 + 7)
BYTES = {
    "a UUID as plain bytes": joined(
        {"0.parquet": parquet(a=[_ID.bytes])}, f"a\n{_ID}\n", ("UUIDs as plain",)
    ),
    "the same, against a constant": filtered(
        {"0.parquet": parquet(a=[_ID.bytes])}, f"t1.a = '{_ID}'", ("UUID",)
    ),
    "text as plain bytes": joined(
        {"0.parquet": parquet(a=[b"sixteen letters!"])}, "a\nsixteen letters!\n", 1
    ),
}
GUESSES = HEADERS | COMMENTS | CODES | PRINTED_NULLS | LOCALES | TIMES | BYTES
