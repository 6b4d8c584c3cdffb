"""What common tools export, each with its count or with the words that its refusal must hold."""

import gzip

import pyarrow as pa
from input_cases import CLEAN, NOTED, SPRING
from input_files import MANY, ON_KEY, Case, filtered, joined, late, parquet, words

FILLER = "x,1\n" * 600_000  # more than a chunk, so that what is above it says nothing of what is below
PLAIN_QUOTES = 'a\tnote\tb\n3\t"Untitled\t25\n4\tvinyl 12"\t12\n'
QUOTING = {
    "backslashes before quotes": Case(NOTED + '3,"said \\"no\\", twice",25\n4,"55\\"",12\n', 3),
    "backslashes in a key": joined(
        'a\n"the \\"big\\" one"\n"\\\\\\""\nC:\\\n', words('the "big" one', '\\"', "C:\\"), 3
    ),
    "a quote and a comma in a bare file": Case('3,25,"a\\",b"\n4,12,"c\\",d"\n', 3),
    "a path that ends in a backslash": Case(NOTED + '3,"C:\\dir\\",25\n4,"say ""hi""",12\n', 3),
    "a share's path": joined('a\n"\\\\host\\share"\n', words("\\\\host\\share"), 1),
    "JSON with its own escapes": joined('a\n"{""k"": ""\\""x\\\\""}"\n', words('{"k": "\\"x\\\\"}'), 1),
    "two backslashes that read two ways": joined(
        'a,b\nx,1\n"p\\\\q,r",1\n', words("x"), ("line 3", "--escape")
    ),
    "two backslashes in an unused column": Case(NOTED + '3,"p\\\\q,r",25\n', 2),
    "a stated escape": joined('a\n"p\\\\q,r"\n', words("p\\q,r"), 1, escape="\\"),
    "no escape": joined('a\n"p\\\\q,r"\n', words("p\\\\q,r"), 1, escape="none"),
    "escapes that a far row proves": joined(f'a,b\n"p\\\\q",1\n{FILLER}"5\\" x",1\n', words("p\\q"), 1),
    "doubling that a far row proves": joined(f'a,b\n"p\\\\q",1\n{FILLER}"5"" x",1\n', words("p\\\\q"), 1),
    "escapes that another shard proves": joined(
        {"1.csv": 'a\n"p\\\\q"\n', "2.csv": 'a\n"5\\""\n'}, words("p\\q"), 1
    ),
    "shards from two tools": joined({"1.csv": 'a\n"5"""\n', "2.csv": 'a\n"5\\""\n'}, words('5"'), 2),
    "a path and an inch mark": Case(NOTED + '3,"C:\\",25\n4,12",12\n', ("line 2", "--escape")),
    "a title that starts with a quoted word": joined('a,b\n"Heroes" (2006),1\n', words('"Heroes" (2006)'), 1),
    "quotes that may be text": Case(PLAIN_QUOTES, ("line 2", "--quote none")),
    "quotes that are text": Case(PLAIN_QUOTES, 3, options={"quote": "none"}),
    "quotes that are quotes": Case(PLAIN_QUOTES, 1, options={"quote": '"'}),
    "quotes that another row proves": Case(PLAIN_QUOTES + '9\t"x\ty"\t1\n', 1),
    "a quote that never closes": Case('a\tnote\tb\n3\t"Untitled\t25\n4\tx\t12\n', ("line 2", "--quote none")),
    "single quotes": Case(NOTED + "3,'it''s, so',25\n4,\",12\n", 3, options={"quote": "'"}),
    "escaped separators": Case(
        "3|x\\|y|25\n4|x\\\ny|12\n\\N|z\\\\|99\n",
        3,
        options={"t1_quote": "none", "t1_escape": "\\", "t1_columns": "a,note,b"},
    ),
    "escaped separators unstated": Case("a|note|b\n3|x\\|y|25\n", ("line 2", "--quote none --escape")),
    "empty quotes after the last field": Case('a,b\n3,25,""\n"","",""\n4,12, ,\n', 3),
}
TOPS = {
    "Hive": Case({"000000_0": "3\x0125\n4\x0112\n4\x01\\N\n"}, 3),
    "Hive with commas in its text": Case({"000000_0": "3\x0125\x01x,y\n4\x0112\x01z,w\n"}, 3),
    "R's row names": Case('"a" "b"\n"1" 3 25\n"2" 4 12\n', 3),
    "R's row names with tabs": Case('"b"\t"a"\n"oak"\t25\t3\n"elm"\t12\t4\n', 3),
    "R's write.csv": Case('"","a","b"\n"1",3,25\n"2",4,12\n', 3),
    "a header that lacks some name": Case("a,b\n1,3,25\n2,4,12\n", ("line 2", "--columns")),
    "a header that is replaced": Case(
        "a,b\n1,3,25\n2,4,12\n", 3, options={"t1_columns": "id,a,b", "header": True}
    ),
    "named columns": Case("25\t3\tx\n12\t4\ty\n", 3, options={"t1_columns": ["b", "a"]}),
    "named columns under the same header": Case(CLEAN, 3, options={"columns": "a,b"}),
    "named columns of words": joined("oak,clay\nelm,sand\n", "a\noak\n", 1, t1_columns="a,soil"),
    "named columns under another header": Case(
        "k,v\n3,25\n", ("line 1", "--header"), options={"t1_columns": "a,b"}
    ),
    "named columns in another order": Case(
        "b,a\n25,3\n", ("line 1", "--header"), options={"t1_columns": "a,b"}
    ),
    "too many names": Case("3,25\n", ("3 names", "--t1-columns"), options={"columns": "a,b,c"}),
    "an unused column in another encoding": Case(b"a,r\xe9f,b\n3,caf\xe9,25\n4,x,12\n", 3),
    "a used name in another encoding": joined(
        b"r\xe9f\n3\n", "a\n3\n", ("line 1", "--encoding"), "t1.réf = t2.a"
    ),
    "sqlcmd's aligned columns": Case("a b c\n- -- -\n3 25 1\n4 12 1\n\n(2 rows affected)\n", 3),
    "sqlcmd's ruler under single letters": Case("a,b\n-,-\n3,25\n4,12\n", 3),
    "the end of Postgres's data": Case("3\t25\n4\t12\n\\.\n", 3),
    "the mysql client's box": Case(
        "+---+----+\n| a | b  |\n+---+----+\n| 3 | 25 |\n| 4 | 12 |\n+---+----+\n", 3
    ),
    "R's row names without quotes": Case("a b\n1 3 25\n2 4 12\n", ("line 1", "--columns")),
    "one named column with spaces": joined(
        "New York\nNew Delhi\n", "a\nNew\n", ("--delimiter",), t1_columns="a"
    ),
    "one bare column with spaces": joined(
        "New York\nNew Delhi\n", "a\nNew\n", ("--delimiter",), t1_header=False
    ),
    "one column whose spaces are settled": joined(
        "New York\nNew Delhi\n", "a\nNew York\n", 1, t1_columns="a", t1_delimiter="tab"
    ),
    "gzip without its suffix": Case(gzip.compress(CLEAN.encode(), mtime=0), ("gzip", "zcat")),
    "too many fields": Case("1," * 100_001 + "1\n", ("line 1", "limit of 100,000")),
}
COMMENTS = {
    "VCF": Case("##note\n" * 3000 + "#a\tb\n3\t25\n# second part\n4\t12\n", 3),
    "numpy's savetxt": Case("# a b\n3 25\n4 12\n", 3),
    "a marked header again": Case("#a,b\n3,25\n#a,b\n4,12\n", 3),
    "comments above a header": Case('# a, b and "more\n#\n' + CLEAN, 3),
    "comments above bare rows": Case("# made today\n3\t25\n4\t12\n# the end\n", 3),
    "comments alone": Case({"1.csv": "# nothing today\n", "2.csv": CLEAN}, 3),
    "a comment above one column": joined("# ids\n3\n4\n", "a\n3\n", 1),
    "a comment inside one column": joined("a\nx\n# more\ny\n", "a\nx\n", ("line 3", "--comment")),
    "a comment as wide as a row": joined("a,b\nx,u\n# so, too\ny,v\n", "a\nx\n", ("line 3", "--comment")),
    "such a comment at the top": joined(
        "# by bo, 2024\n1,5\n", "b\n1\n", ("line 1", "--comment"), "t1.b > t2.b"
    ),
    "colours": joined("a,b\n#f00,1\n#0f0,1\n", "a,b\n#f00,1\n", 1),
    "bare colours": joined("#f00,1\n#0f0,1\nred,1\n", "#f00,1\n", 1),
    "hashtags": joined("a\n#oak\n#elm\n", "a\n#oak\n", 1),
    "a column named #": Case("#,a,b\n1,3,25\n", 2),
    "a colour that is cut short": joined("a,b\n#f00,1\n#0f", "a\n#f00\n", ("line 2", "--comment none")),
    "a row that may be commented out": Case("# note\n" + CLEAN + "#3,99\n", ("line 5", "--comment '#'")),
    "a row that is commented out": Case(CLEAN + "#3,99\n", 3, options={"comment": "#"}),
    "no comments": Case(CLEAN + "# note\n", ("line 4", "1 field"), options={"comment": "none"}),
    "another mark": Case("// x,y\n" + CLEAN + '// so,"\n4,12\n// and,"\n', 4, options={"comment": "//"}),
    "another mark unstated": Case(CLEAN + "// so\n", ("line 4", "--comment='//'")),
    "a mark inside quotes": Case(NOTED + '3,"x\n# y",25\n# "z\n4,x,12\n', 3, options={"comment": "#"}),
    "a comment whose quote swallows rows": Case(NOTED + '# x,"\n3,x,25\n# y"\n', ("line 2", "--comment")),
}
NOON = "at\n2024-05-05 12:00:00\n"
IN_PERIOD = "t1.at >= t2.since and t1.at < t2.until"
ENDLESS = "since,until\n2020-01-01,infinity\n-infinity,2025-01-01\n2024-06-01,infinity\n"
LAST_DAY = (
    "since,until\n2020-01-01 00:00:00.0000001,9999-12-31 23:59:59.9999999\n"
    "0001-01-01 00:00:00.0000000,9999-12-31 00:00:00.0000000\n"
)
TIMES = {
    "infinity": joined(NOON, ENDLESS, 2, IN_PERIOD),
    "infinity alone": joined(NOON, "since,until\n2020-01-01,infinity\n", 1, IN_PERIOD),
    "late infinity": Case(late("3,2023-04-09 10:00:00+02", "3,infinity"), 1, SPRING),
    "infinity after the last day": joined(
        "at\n9999-12-31\n", ENDLESS, 2, "t1.at + interval 9 years < t2.until"
    ),
    "infinity less a day": joined(ENDLESS, ENDLESS, 3, "t1.until > t2.until - interval 1 day"),
    "infinity against nanoseconds": joined(
        {"x.parquet": parquet(at=pa.array([1714910400 * 10**9 + 1], pa.timestamp("ns")))},
        ENDLESS,
        2,
        IN_PERIOD,
    ),
    "infinity as a constant": filtered(ENDLESS, "t1.until = 'infinity'", 2),
    "infinity among numbers": Case("a,b\n3,Infinity\n3,-inf\n3,20.5\n", 5),
    "SQL Server's ends": joined(NOON, LAST_DAY, 2, IN_PERIOD),
    "SQL Server's ends in order": joined(LAST_DAY, LAST_DAY, 1, "t1.until > t2.until"),
    "SQL Server's last day against a date": joined("at\n9999-12-31\n", LAST_DAY, 1, "t1.at = t2.until"),
    "SQL Server's last day less a month": joined(
        "at\n9999-11-30\n", LAST_DAY, 1, "t1.at < t2.until - interval 1 month"
    ),
    "SQL Server's ends in a filter": filtered(LAST_DAY, "t1.since < t1.until and t1.until is not null", 2),
    "SQL Server's ends in a function": filtered(
        LAST_DAY, "year(t1.until) > 3000", ("t1.until", "expression")
    ),
    "infinity in an expression": joined(ENDLESS, ENDLESS, 4, "t1.until = t2.until - interval 1 month"),
    "times of day": joined("a\n9:30 AM\n09:30:04\n9:30 pm\n", "a\n09:30:01.5\n", 2, "t1.a > t2.a"),
    "times of day near midnight": joined(
        "a\n00:00:02\n", "a\n00:00:01\n23:59:59\n", 1, "t2.a between t1.a - interval 5 seconds and t1.a"
    ),
    "times of day and a constant": filtered("a\n09:30\n17:05\n", "t1.a > '12:00'", 1),
    "times of day against Parquet": joined(
        "a\n00:00:07\n", {"x.parquet": parquet(a=pa.array([7000], pa.time32("ms")))}, 1
    ),
    "a.m. and a narrow space": joined("a\n9:30 a.m.\n1:00\u202fPM\n", "a\n10:30\n", 1, "t1.a > t2.a"),
    "the first of a month": joined("a\n1st of February 2024\n", "a\n2024-02-01\n", 1),
    **{
        f"{cell}, which text would put out of order": joined(
            f"a\n{cell}\n", f"a\n{cell}\n", ("line 2", "--date-format"), "t1.a > t2.a"
        )
        for cell in (
            "10:00:00+02",
            "9:30 AM EST",
            "31-Jan",
            "31. Januar 2024",
            "1 févr. 2024",
            "-02:00:00",
            "9:30.5",
        )
    },
    "such times as keys": joined("a\n9:30 AM EST\n31-Jan\n", "a\n31-Jan\n", 1),
    "lengths of tracks": joined("a\n12:30\n1:05:00\n", "a\n10:00\n", ("line 2", "lengths"), "t1.a > t2.a"),
    "digits in a format": Case(
        "a,b\n3,11.04.23 06h\n3,11.04.23 07h\n", ("line 3",), SPRING, {"date_format": "%d.%m.%y 06h"}
    ),
}
MARKS = {
    "commas for thousands": joined(
        'a\n"3,890.1"\n"1,000,000"\n"1,234"\n"12,34,567"\n', words(3890.1, 1e6, 1234.0, 1234567.0), 4
    ),
    "points for thousands": joined("a;b\n3.890,1;1\n1.234;1\n5,125;1\n", words(3890.1, 1234.0, 5.125), 3),
    "points that a late row explains": Case(late("3,1.234", "3,1.000.000"), 3 * MANY + 3),
    "spaces and apostrophes": joined(
        "a;b\n1 234,5;1\n1\u202f000;1\n7'000.25;1\n", words(1234.5, 1e3, 7000.25), 3
    ),
    "both kinds of mark": Case("a;b\n3;1,000,000\n3;5,5\n3;1,234\n", ("line 4", "--thousands")),
    "addresses": joined("a\n192.168.100.200\n10.0.0.1\n", "a\n192.168.100.200\n", 1, ON_KEY),
    "large doubles": joined("a\n0.5\n4521000000000000.0\n1.37e+20\n", words(4521e12, 1.37e20), 2),
    "whole numbers that doubles would merge": joined(
        "a\n0.5\n9007199254740993.0\n", "a\n9007199254740992.0\n", 0
    ),
    "huge doubles": joined("a\n1.989e+30\n2e+42\n", words(2e42, 1.989e30), 2),
}
EXPORTS = QUOTING | TOPS | COMMENTS | TIMES | MARKS
