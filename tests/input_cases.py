"""Files as people have them, each with its count or with the words that its refusal must hold."""

import bz2
import gzip
import uuid

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from input_files import (
    MANY,
    ON_KEY,
    Case,
    compressed,
    filtered,
    joined,
    late,
    parquet,
    words,
    zipped,
)

CLEAN = "a,b\n3,25\n4,12\n"
NOTED = "a,note,b\n"
SPRING = "a,b\n3,2023-04-10\n"
DIALECTS = {
    "clean": Case(CLEAN, 3),
    "tabs": Case("a\tb\n3\t25\n4\t12\n", 3),
    "semicolons": Case("a;b\n3;25\n4;12\n", 3),
    "bars": Case("a|b\n3|25\n4|12\n", 3),
    "aligned spaces": Case("  a     b\n  3    25\n  4    12  \n", 3),
    "stated delimiter": Case("a:b\n3:25\n4:12\n", 3, options={"t1_delimiter": ":"}),
    "all quoted": Case('"a","b"\n"3","25"\n"4","12"\n', 3),
    "quotes in quotes": Case(NOTED + '3,"say ""no"", twice",25\n4,"",12\n', 3),
    "inch marks": Case(NOTED + '3,7" nail,25\n4,9" nail,12\n', 3),
    "rows hidden in quotes": Case(NOTED + '4,"one\n3,two,99\nthree",12\n' * 100_000, 100_000),
    "long note in the first row": Case('3,25,"' + "so, and so\n" * 9000 + '"\n4,12,x\n', 3),
    "line breaks in the only row": Case('3,25,"to do\nto buy\nto mend"\n', 2),
    "padded fields": Case('a , b\n 3 , 25\n4,  "12" \n', 3),
    "trailing separators": Case("a,b,\n3,25,\n4,12,\n", 3),
    "trailing separators on data alone": Case("a,b\n3,25,\n4,12,\n", 3),
    "CRLF": Case(CLEAN.replace("\n", "\r\n"), 3),
    "CR": Case(CLEAN.replace("\n", "\r"), 3),
    "mixed line ends and no last one": Case("a,b\r\n3,25\r4,12\n4,12", 4),
    "byte order mark": Case("\ufeff" + CLEAN, 3),
    "byte order mark before data": Case("\ufeff3,25\n4,12\n", 3),
    "empty rows": Case("\n\na,b\n\n3,25\n   \n,\n,,,\n4,12\n\n", 3),
    "title and export details": Case("Stock of a shop\nExported:,2023-04-10,by Mo\n\n" + CLEAN, 3),
    "sep line": Case("sep=;\na;b\n3;25\n4;12\n", 3),
    "spreadsheet": Case({"STOCK.CSV": "\ufeffStock;;\r\n;;\r\n B;A ;\r\n20,5;3;\r\n;;\r\n12;4;\r\n"}, 3),
    "stated encoding": Case("a,b\nÅre,2\n".encode("cp1252"), 1, "a,b\nÅre,1\n", {"t1_encoding": "cp1252"}),
    "UTF-16": Case(CLEAN.encode("utf-16"), 3, options={"t1_encoding": "utf-16"}),
}
HEADERS = {
    "capitals and padding": Case(" A , B \n3,25\n4,12\n", 3),
    "extra columns": Case("id,b,shop,a\n1,25,north,3\n2,12,,4\n", 3),
    "no header": Case("3,25\n4,12\n", 3),
    "no header and text keys": Case("oak,2\nelm,2\n", 1, "a,b\noak,1\n"),
    "another order in each shard": Case({"1.csv": "a,b\n3,25\n", "2.csv": "b,a\n12,4\n"}, 3),
    "header in the first shard": Case({"1.csv": "b,a\n25,3\n", "2.csv": "12,4\n"}, 3),
    "header in the last of many shards": Case(
        {f"{n}.csv": "12,4\n" * 500 for n in range(150)} | {"last.csv": "b,a\n25,3\n"}, 75_002
    ),
    "header repeated": Case("a,b\n3,25\nA,B\n4,12\n", 3),
    "files joined with their marks": Case("\ufeffa,b\n3,25\n\ufeffa,b\n4,12\n", 3),
    "bare files joined with their marks": Case("\ufeffoak,2\n\ufeffoak,2\n", 2, "a,b\noak,1\n"),
    "header repeated among text": Case(
        "tree,soil\noak,clay\ntree,soil\n", 1, "tree\noak\nelm\n", {"on": "t1.tree = t2.tree"}
    ),
    "letters that repeat the header": Case(
        "a,b\nc,d\nA,B\n", ("line 3", "--header"), "a,b\nA,z\n", {"on": ON_KEY}
    ),
    "letters that repeat the header below a shard of numbers": Case(
        {"1.csv": "a\n1\n", "2.csv": "a,b\n" + "c,d\n" * 2000 + "a,b\n"},
        ("2.csv, line 2002",),
        "a\nc\n",
        {"on": ON_KEY},
    ),
    "letters under a stated header": Case("a,b\nc,d\nA,B\n", 1, "a,b\nA,z\n", {"on": ON_KEY, "header": True}),
    "header repeated in another order": Case("a,b\n3,25\nb,a\n12,4\n", ("data.csv, line 3", "order")),
    "bare shard among headers that differ": Case(
        {"1.csv": "a,b\n3,25\n", "2.csv": "b,a\n12,4\n", "3.csv": "3,4\n"}, ("3.csv", "no header")
    ),
    "first row reads both ways": Case("oak,clay\nelm,sand\n", ("line 1", "oak", "--no-header")),
    "first row stated to be data": Case(
        "oak,clay\nelm,sand\n", 1, "oak,x\n", {"on": ON_KEY, "header": False}
    ),
    "data above the header": Case("3, 25\na,b\n4,12\n", ("line 1", "--skip-rows")),
    "skipped rows": Case("3,25\na,b\n4,12\n", 1, options={"t1_skip_rows": 1}),
    "unknown column": Case("shop,stock\n3,25\n", ("data.csv", "'a'", "stock", "--on")),
    "column named twice": Case("a,b,B\n3,25,1\n", ("line 1", "'b'")),
}
NUMBERS = {
    "signs, points and exponents": Case("a,b\n+3,2.5e1\n4,012.0\n", 3),
    "keys as floats in one shard": Case({"1.csv": "a,b\n3,25\n", "2.csv": "a,b\n4.0,12\n,40\n"}, 3),
    "decimal commas": Case("a;b\n3;20,5\n4;11,001\n", 3),
    "null words": Case(CLEAN + "3,\n3,NA\n3,N/A\n3,NULL\n3,NaN\n3,\\N\nNULL,99\n", 3),
    "stated null": Case(CLEAN + "3,999\n3,none\n", 3, options={"null": ["999", "none"]}),
    "late fraction": Case(late("3,10", "3,10.3"), 1),
    "late number past int64": Case(late("3,10", f"3,{2**63}"), 3),
    "late fraction among long numbers": Case(late(f"3,{2**60 + 1}", "3,0.5"), MANY, f"a,b\n3,{2**60}\n"),
    "long ids": Case(f"a,b\n{10**21 + 7},2\n", 1, f"a,b\n{10**21 + 7},1\n{10**21 + 8},1\n"),
    "very long ids": Case(f"a,b\n{10**50 + 7},2\n", 1, f"a,b\n{10**50 + 7},1\n{10**50 + 8},1\n"),
    "ends of int64": Case(
        f"a,b\n{2**63 - 1},{1 - 2**63}\n{-(2**63)},{2**63 - 1}\n",
        2,
        f"a,b\n{2**63 - 1},{-(2**63)}\n{-(2**63)},{2**63 - 2}\n{-(2**63)},{2**63 - 1}\n",
    ),
    "word among numbers": Case(
        "a,b\n3,25\n\n\n4,12\n4,a dozen\n", ("data.csv, line 6", "'b'", "a dozen", "--null")
    ),
    "numbers among many placeholders": Case(
        "a,b\n3,9\n3,-\n3,None\n3,?\n", ("line 3", "'-'", "--null"), "a,b\n3,10\n3,-\n3,-\n"
    ),
    "late word": Case(late("3,25", "3,lots"), (f"line {MANY + 2}:", "lots")),
    "hexadecimal": Case(late("3,25", "3,0x1F"), (f"line {MANY + 2}:", "0x1F")),
    "fraction among stated integers": Case(
        "a,b\n3,25.0\n4,12.50\n", ("line 3", "12.50"), options={"type": {"b": "integer"}}
    ),
    "comma reads two ways": Case("a;b\n3;1,250\n", ("line 2", "1,250", "--decimal", "--thousands")),
    "point reads two ways": Case("a;b\n3;1.250\n", ("line 2", "1.250", "--decimal", "--thousands")),
    "point among quoted decimal commas": Case('a,b\n3,"20,5"\n3,1.250\n', ("line 3", "1.250", "--thousands")),
    "misplaced marks": Case('a,b\n3,"1,250.000,5"\n', ("line 2", "1,250.000,5", "--thousands")),
    "stated thousands mark": Case("a;b\n3;1,250\n", 3, options={"thousands": ","}),
    "stated decimal mark": Case("a;b\n3;10,250\n", 1, options={"decimal": ","}),
}
TEXT_AND_DATES = {
    "NA is a country": Case(
        "a,b\nNA,2\nNO,2\n,2\n\\N,2\n", 1, "a,b\nNA,1\nSE,1\n,1\n\\N,1\n", {"type": {"a": "text"}}
    ),
    "trimmed and composed, in its own case": Case("a,b\n Zoe\u0308 ,2\nzoë,2\n", 1, "a,b\nZoë,1\n"),
    "placeholders are text among text": Case("a,b\n?,2\n-,2\n", 1, "a,b\n-,1\noak,1\n7,1\nelm,1\n"),
    "text against numbers": Case("a,b\noak,25\n", ("t1.a", "t2.a", "--type")),
    "ISO dates": Case("a,b\n3,2023-04-11\n3,2023-04-10\n3,NULL\n", 1, SPRING),
    "ISO times": Case(
        "a,b\n3,2023-04-10T00:00:01Z\n3,2023-04-10 01:00:00+02:00\n", 1, "a,b\n3,2023-04-10T00:00Z\n"
    ),
    "late time among dates": Case(late("3,2023-04-10", "3,2023-04-10 00:00:00.001"), 1, SPRING),
    "late year past the nanoseconds": Case(
        late("3,2023-04-09 00:00:00.000000001", "3,9000-12-31 00:00:00"),
        (f"line {MANY + 2}:", "9000"),
        SPRING,
    ),
    "day first": Case("a,b\n3,01/05/2023\n3,28/02/2023\n", 1, SPRING),
    "month first": Case("a,b\n3,5/1/2023\n3,2/28/2023\n", 1, SPRING),
    "dotted dates": Case("a,b\n3,01.05.2023\n3,28.02.2023\n", 1, SPRING),
    "year first": Case("a,b\n3,2023/05/01\n3,2023/01/05\n", 1, SPRING),
    "order settled late": Case(late("3,5/1/2023", "3,2/28/2023"), MANY, SPRING),
    "date reads two ways": Case(
        "a,b\n3,01/05/2023\n", ("line 2", "'b'", "01/05/2023", "--date-format"), SPRING
    ),
    "dates in both orders": Case("a,b\n3,28/02/2023\n3,02/28/2023\n", ("line 3", "--date-format"), SPRING),
    "no such day": Case("a,b\n3,2023-02-28\n3,2023-02-30\n", ("line 3", "2023-02-30"), SPRING),
    "short years": Case("a,b\n3,1 May 23\n", ("line 2", "1 May 23", "--date-format"), SPRING),
    "stated date format": Case("a,b\n3,1 May 23\n", 1, SPRING, {"date_format": "%d %b %y"}),
}
LONG = "a,b\n" + "".join(f"3,{n}\n" for n in range(5000))
FILES = {
    "empty shards": Case(
        {"1.csv": "", "2.csv": "a,b", "3.csv": "\n \n", "4.csv": "a,b\n", "5.csv": CLEAN}, 3
    ),
    "header alone": Case("a,b\n", 0),
    "a job's output": Case({"_SUCCESS": "", ".part-00.crc": b"\0\xff", "part-00": CLEAN, "x.md5": "f00"}, 3),
    "nested folders": Case({"x/1.csv": "a,b\n3,25\n", "x/y/2.csv": "a,b\n4,12\n", "_tmp/3.csv": CLEAN}, 3),
    "key in the folders' names": Case({"a=3/1.csv": "b\n25\n", "a=4/1.csv": "b\n12\n"}, 3),
    "odd paths": Case({"week [1]/склад 在庫 (new).csv": CLEAN}, 3),
    "gzip in capitals": Case({"DATA.CSV.GZ": compressed(CLEAN, "gzip")}, 3),
    "gzip members": Case({"data.csv.gz": gzip.compress(b"a,b\n3,2") + gzip.compress(b"5\n4,12\n")}, 3),
    "zstd frames": Case({"data.csv.zst": compressed(CLEAN, "zstd") * 2}, 6),
    "bz2 streams": Case({"data.csv.bz2": bz2.compress(CLEAN.encode()) * 2}, 6),
    "zip": Case({"data.zip": zipped(stock=CLEAN)}, 3),
    "zip of two files": Case({"data.zip": zipped(old=CLEAN, new=CLEAN)}, ("data.zip", "2 files")),
    "truncated gzip": Case({"data.csv.gz": compressed(LONG, "gzip")[:-5]}, ("data.csv.gz", "truncated")),
    "truncated zstd": Case({"data.csv.zst": compressed(LONG, "zstd")[:-5]}, ("data.csv.zst", "truncated")),
    "truncated bz2": Case({"data.csv.bz2": bz2.compress(LONG.encode())[:-5]}, ("data.csv.bz2", "truncated")),
    "truncated Parquet": Case({"data.parquet": parquet(a=[3], b=[25])[:-5]}, ("data.parquet", "truncated")),
    "row with a field too many": Case(
        CLEAN + "4,12,5\n3,25\n", ("data.csv, line 4", "4,12,5", "--delimiter")
    ),
    "last row cut off": Case(CLEAN + "4", ("data.csv, line 4", "1 field")),
    "unclosed quote": Case(NOTED + '3,x,25\n4,"oh,12\n3,y,25\n', ("data.csv, line 3", "quote")),
    "not UTF-8": Case("a,b\noak,1\nÅre,2\n".encode("cp1252"), ("data.csv, line 3", "--encoding")),
    "UTF-16 unstated": Case(CLEAN.encode("utf-16"), ("data.csv", "--encoding")),
    "UTF-16 misstated": Case(CLEAN, ("data.csv", "--encoding"), options={"t1_encoding": "utf-16"}),
    "no data files": Case({"_SUCCESS": ""}, ("t1", "no data")),
    "CSV and Parquet": Case({"1.csv": CLEAN, "2.parquet": parquet(a=[3], b=[25])}, ("1.csv", "2.parquet")),
    "workbook": Case({"data.xlsx": zipped(sheet="")}, ("data.xlsx", "CSV")),
}
DUMPS_AND_LOGS = {
    "psql": Case(" a \n---\n x\n y\n(2 rows)\n\n", 2, "a\nx\ny\n---\n(2 rows)\nz\n", {"on": ON_KEY}),
    "psql with bars": Case(" a | b\n---+----\n 3 | 25\n 4 | 12\n(2 rows)\n", 3),
    "dashes that are data": Case("k,v\n--,--\nx,y\nz,y\n", 1, "k,v\nq,y\n--,z\nr,y\n", {"on": "t1.k = t2.k"}),
    "sqlcmd": Case(
        "key,note\n---,----\nx,y\nz,y\n", 0, "key,v\nq,y\n---,z\nr,y\n", {"on": "t1.key = t2.key"}
    ),
    "Markdown": Case("| a | b |\n|---|--:|\n| 3 | 25 |\n| 4 | 12 |\n", 3),
    "web server times": Case("a,b\n3,10/Apr/2023:00:00:01 -0700\n3,09/Apr/2023:17:00:00 -0700\n", 1, SPRING),
    "durations in order": Case("a,b\n3,9 days 00:00:00\n3,10 days 00:00:00\n", ("line 2", "unit")),
    "amounts in order": Case("a,b\n3,USD 9\n3,USD 10\n", ("line 2", "unit")),
    "seats as keys": Case("a,b\n12A,5\n9C,5\n", 1, "a,b\n12A,1\n12B,1\n"),
    "t and f": Case("a,b\n3,t\n3,f\n", 1, "a,b\n3,false\n", {"type": {"b": "boolean"}}),
    "every line skipped": Case(CLEAN, ("data.csv", "--skip-rows 9"), options={"t1_skip_rows": 9}),
}
AS_TEXT = {"type": {"a": "text"}}
NULL_OR_TEXT = ("'NA'", "--null NA", "--type 'a=text'")
TWO_SPELLINGS = ("leading zeros", "--type 'a=text'")
COUNTRIES = "a,b\nNA,1\nNA,2\nZA,3\n"
PADDED = "a,b\n0042,1\n042,1\n042,1\n4019,1\n"
ID = uuid.UUID(int=0xABC << 100 | 7)
IDS = {"data.parquet": parquet(a=pa.array([ID.bytes, bytes(16), None], pa.uuid()))}


NULL_WORDS = {
    "NA in both keys": joined(COUNTRIES, COUNTRIES, NULL_OR_TEXT),
    "NA stated to be text": joined(COUNTRIES, COUNTRIES, 5, **AS_TEXT),
    "NA stated to be null": joined(COUNTRIES, COUNTRIES, 1, null="NA"),
    "NA stated to be null in one table": joined(COUNTRIES, COUNTRIES, 1, t2_null="NA"),
    "a second null word": joined(COUNTRIES + "null,4\n", COUNTRIES + "null,4\n", ("--null null",), null="NA"),
    "NA in one key": joined(COUNTRIES, "a\nZA\nBW\n", 1),
    "other null words in each key": joined(COUNTRIES, "a\nZA\nNULL\n", 1),
    "late NA in both keys": joined(late("ZA,1", " NA ,1"), late("BW,1", "NA,1"), NULL_OR_TEXT),
    "NA in CSV and Parquet": joined(COUNTRIES, words("ZA", "NA "), NULL_OR_TEXT),
    "late NA in Parquet and CSV": joined(words(*["ZA"] * MANY, "NA"), late("BW,1", "NA,1"), NULL_OR_TEXT),
    "NA in CSV and a null in Parquet": joined(COUNTRIES, words("ZA", None), 1),
    "NA in Parquet alone": joined("a\nZA\n", words("ZA", "NA"), 1),
    "NA in Parquet on both sides": joined(words("NA"), words("NA"), 1),
    "NA in a range": joined(COUNTRIES, "a\nBW\n", NULL_OR_TEXT, "t1.a > t2.a"),
    "NA beside <>": joined("a\nBW\n", COUNTRIES, NULL_OR_TEXT, "t1.a <> t2.a"),
    "NA passes a filter": filtered(COUNTRIES, "t1.a <> 'ZA'", NULL_OR_TEXT),
    "NA is asked for": filtered(COUNTRIES, "t1.a = 'NA'", NULL_OR_TEXT),
    "NA fails a filter either way": filtered(COUNTRIES, "t1.a = 'ZA'", 1),
}
CODES = {
    "a letter among codes": joined("a\n1\n1\n2\nX\n", "a\n1\n2\n2\nX\n", 5),
    "a letter in one table's codes": joined("a\n1\n1\n2\n", "a\n1\n2\n2\nX\n", 4),
    "a late letter among codes": joined(late("1,1", "X,1"), "a\n1\nX\nY\n", MANY + 1),
    "a letter among codes with points": joined("a\n1.5\n2\nV4\n", "a\n1.5\n2.25\n", 1),
    "a letter among codes of one width": joined("a\n01\n12\nX\n", "a\n01\n12\n", 2),
    "a letter among codes in Parquet": joined("a\n1\n2\nX\n", words("1", "X"), 2),
    "a letter in a filtered code": filtered("a\n1\n2\nX\n", "t1.a <> 'X'", 2),
    "a letter beside 1 and 1.0": joined("a\n1\n2\nX\n", "a\n1.0\n", ("1.0", "--type", "--null")),
    "a letter beside 1 and a late +1": joined("a\n1\n2\nX\n", late("1,1", "+1,1"), ("--type", "--null")),
    "a letter beside 1 and 01": joined("a\n1\n2\nX\n", "a\n01\n", TWO_SPELLINGS),
    "a letter against typed numbers": joined("a\n1\n2\nX\n", words(1, 2), ("line 4", "'X'")),
    "a letter in a key that is also ordered": joined(
        "a\n1\n2\nX\n", "a\n1\n", ("line 4", "'X'"), ON_KEY + " and t1.a > 0"
    ),
    "a placeholder among codes": joined("a\n1\n2\n-\n", "a\n1\n", ("line 4", "'-'", "--null")),
    "a placeholder and a letter among codes": joined(
        "a\n1\n2\nX\n-\n", "a\n1\n", ("line 5", "'-'", "--null")
    ),
    "NA and a letter among codes": joined("a\n1\n2\nX\nNA\n", "a\n1\nNA\n", NULL_OR_TEXT),
    "zeros of two widths": joined(PADDED, PADDED, TWO_SPELLINGS),
    "zeros stated to be text": joined(PADDED, PADDED, 6, **AS_TEXT),
    "zeros stated to be numbers": joined(PADDED, PADDED, 10, type={"a": "integer"}),
    "zeros in one table": joined("a\n42\n", "a\n0042\n", TWO_SPELLINGS),
    "zeros beside <>": joined("a\n42\n", "a\n0042\n", TWO_SPELLINGS, "t1.a <> t2.a"),
    "zeros against typed numbers": joined("a\n0042\n", words(42), 1),
    "zeros in a range": joined("a\n0042\n7\n", "a\n41\n", 1, "t1.a > t2.a"),
    "zeros in folders' names": joined(
        {"a=01/x.csv": "b\n1\n", "a=1/x.csv": "b\n1\n"}, "a\n1\n", TWO_SPELLINGS
    ),
    "zeros in long ids": joined(f"a\n{10**30}\n", f"a\n0{10**30}\n", TWO_SPELLINGS),
    "zip codes": joined("a,b\n02134,1\n00501,1\n90210,1\n,1\nNA,1\n", late("90210,1", "02134,1"), MANY + 1),
    "codes of a least width": joined("a\n007\n042\n1234\n", "a\n007\n1234\n", 2),
    "quoted zeros in a filter": filtered("a\n007\n7\n", "t1.a = '007'", TWO_SPELLINGS),
    "quoted zeros that no cell has": filtered("a\n7\n", "t1.a = '007'", TWO_SPELLINGS),
    "a quoted number beside zeros": filtered(late("7,1", "007,1"), "t1.a = '7'", TWO_SPELLINGS),
    "a quoted zip code": filtered("a\n02134\n90210\n", "t1.a = '02134'", 1),
    "a bare number beside zeros": filtered("a\n007\n7\n", "t1.a = 7", 2),
    "a quoted boolean": filtered("a\nTrue\nFalse\n", "t1.a = 'true'", 1),
}
SAME_TEXT = {
    "untidy text in CSV and Parquet": joined('a\nJose\u0301\n"ann "\n', words("Jose\u0301", "ann ", None), 2),
    "untidy text in a range": joined(words(" b"), "a\na1\n", 1, "t1.a > t2.a"),
    "untidy text in Parquet alone": joined(words("ann"), words("ann "), 0),
    "an untidy constant": filtered("a\nJosé\n", "t1.a = ' Jose\u0301 '", 1),
    "a UUID and its text": joined(f"a\n{ID}\n{str(ID).upper()}\n{ID.hex}\n{{{ID}}}\nother\n", IDS, 4),
    "a UUID and its text in Parquet": joined(IDS, words(str(ID), "other"), 1),
    "UUIDs and text in order": joined(IDS, f"a\n{uuid.UUID(int=ID.int - 1)}\n", 1, "t1.a > t2.a"),
    "a UUID and a constant": filtered(IDS, f"t1.a = '{str(ID).upper()}'", 1),
    "text and a UUID constant": filtered(f"a\n{str(ID).upper()}\n", f"t1.a = cast('{ID}' as uuid)", 1),
    "a bad UUID constant": filtered(IDS, "t1.a = cast('x' as uuid)", ("not a valid UUID",)),
}
CASES = (
    DIALECTS | HEADERS | NUMBERS | TEXT_AND_DATES | FILES | DUMPS_AND_LOGS | NULL_WORDS | CODES | SAME_TEXT
)
