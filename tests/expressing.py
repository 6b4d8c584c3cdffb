"""Random conditions in every form, with expressions, on two tables with ties, nulls, NaN and a hot key.

They are written as Spark SQL takes them. A portable one means the same in DuckDB, once `for_duckdb` has
respelled it; the others use what the two do differently.
"""

import math
import random
import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa

_DOUBLES = [0.0, -0.0, 0.1, 0.2, 0.3, 0.7, -0.1, 1.0, 1.1, 2.5, -2.5, 2.675, 100.1, 1e-9]
_DAYS = [date(2024, 1, 31) + timedelta(days) for days in (0, 1, 2, 3, 29, 30, 31, 39, 40, 60, -31)]
_TIMES = [
    datetime(2024, 3, 10, 1) + timedelta(minutes=n) for n in (0, 1, 29.5, 30, 60, 360, 1380, 1440, -61, -1500)
]
POOLS = {
    "k": (pa.int64(), [1] * 6 + [2, 3]),
    "i": (pa.int32(), [-7, -2, -1, 0, 1, 2, 3, 5, 9, 30]),
    "l": (pa.int64(), [-30, -3, 0, 1, 2, 4, 7, 10, 61]),
    "m": (pa.decimal128(9, 2), [Decimal(cents) / 100 for cents in (-250, -1, 0, 10, 30, 99, 100, 250, 1005)]),
    "x": (pa.float64(), _DOUBLES),
    "y": (pa.float64(), [*_DOUBLES, math.nan, math.inf, -math.inf]),
    "f": (pa.float32(), _DOUBLES),
    "s": (pa.string(), ["a", "A", "ab", " a ", "", "b%", "Éa", "éa", "a_c", "abc"]),
    "n": (
        pa.string(),
        ["1", " 2 ", "-3", "+4", "2.5", "1e1", "x", "", "true", "2024-02-01", "2024-3-10 02:30:00.5"],
    ),
    "b": (pa.bool_(), [True, False]),
    "d": (pa.date32(), _DAYS),
    "e": (pa.date32(), _DAYS),
    "ts": (pa.timestamp("us"), _TIMES),
    "te": (pa.timestamp("us"), _TIMES),
}
# <kind> stands for a smaller expression of that kind. Those after the bar are Spark's alone.
_FORMS = {
    "int": """
        i; l; k; 3; (<int> + <int>); (<int> - 2); (<int> * 3); (- <int>); abs(<int>); (<int> % 3);
        coalesce(<int>, 0); least(<int>, <int>); greatest(<int>, 1, <int>); nullif(<int>, 2);
        length(<text>); case when <bool> then <int> when <bool> then 5 end;
        case <int> when 1 then 7 else <int> end; year(<date>); extract(month from <date>); hour(<time>);
        extract(doy from <time>); cast(<bool> as int); datediff[<date>, <date>]
        | (<int> div 2); cast(x as int); cast(<decimal> as bigint); try_cast(n as int); floor(x);
        ceil(x * 3); round(<int> * 7, -1); dayofweek(<date>); weekday(<time>); weekofyear(<date>);
        timestampdiff(hour, <time>, <time>); datediff(day, <time>, <time>); datediff(<time>, <date>)
    """,
    "decimal": """
        m; 0.5; (<decimal> + <int>); (<decimal> - m); (<int> * 0.25); (m * <decimal>); abs(<decimal>);
        coalesce(<decimal>, <int>); round(<decimal>, 1); cast(<int> as decimal(12, 2))
        | (<decimal> / 3); try_divide(<int>, <decimal>); cast(x as decimal(8, 2)); (<decimal> % 0.7);
        floor(<decimal>); try_cast(n as decimal(5, 1)); extract(second from <time>); ceil(<decimal>)
    """,
    "double": """
        x; y; (<double> + x); (<double> * 0.99); (<int> / 4); (<double> - 0.1); abs(<double>);
        coalesce(<double>, 1.5); greatest(<double>, <double>); cast(<int> as double);
        (x / nullif(<int>, 0)); cast(<decimal> as double)
        | f; (f + f); (f * 3); round(<double>, 2); try_cast(n as double); try_divide(<double>, x);
        (<double> % 0.3); cast(x as float); case when x <> 0 then 1 / x end
    """,
    "text": """
        s; n; 'a'; lower(<text>); upper(<text>); trim(<text>); ltrim(<text>); substring(<text>, 2);
        substring(<text>, 1, 2); coalesce(<text>, 'z'); cast(<int> as string); (<text> || <text>);
        case when <bool> then <text> else 'b' end; trim('a' from <text>); cast(<date> as string)
        | substring(<text>, <int>, <int>); left(<text>, <int>); right(<text>, <int>); concat(<text>, <int>);
        cast(<decimal> as string); cast(y as string); cast(<time> as string); cast(<bool> as string)
    """,
    "date": """
        d; e; date '2024-02-29'; cast(<time> as date); coalesce(<date>, date '9999-12-31');
        least(<date>, <date>); (<date> + 2)
        | date_add(<date>, i); add_months(<date>, 1); trunc(<date>, 'month'); (<date> - interval 1 month);
        try_cast(n as date); date(coalesce(<date>, '2024-03-01')); to_date(<time>)
    """,
    "time": """
        ts; te; (<time> + interval 30 minutes); (<time> - interval '1' day); date_trunc('hour', <time>);
        coalesce(<time>, <time>); greatest(<time>, <time>); (<time> + interval 1 month)
        | date_trunc('week', <time>); date_trunc('quarter', <date>); cast(<date> as timestamp);
        try_cast(n as timestamp); (<time> + i * interval 5 hours); coalesce(<time>, <date>);
        (<date> + interval 36 hours); (<time> - interval '1 02:30' day to minute)
    """,
    "bool": """
        b; (<int> > <int>); (<int> <= 2); (<double> >= <int>); (<decimal> = <int>); (<text> < <text>);
        (<date> < <time>); (<time> between <time> and <time>); (<int> in (1, 2, -7));
        (<int> not in (0, <int>)); (<text> in ('a', 'ab', null)); (<date> is null); (<double> is not null);
        (not <bool>); (<bool> and <bool>); (<bool> or <bool>); (<text> like 'a%'); (<text> not like '_a');
        (<bool> is true); (<text> ilike 'é%'); (<text> like '%!%' escape '!');
        (<int> is distinct from <int>); (<date> > '2024-02-01'); (<time> - <time> > interval 1 hour)
        | (<int> <=> <int>); isnan(<double>); try_cast(n as boolean); (<date> - <date> <= interval 2 days);
        (l <> 0 and 10 / l > 2)
    """,
}
_AS_TYPED = {
    "int": """
        i; l; 7; {int} + {int}; {int} - {int}; {int} * {int}; {int} % 3; {int} - {int} % 4 * 2; {int} // 2;
        - {int}; {int} - - i; ({int}); abs({int}); {int}::int8; case when {bool} then {int} else {int} end
    """,
    "bool": """
        b; {bool} and {bool}; {bool} or {bool}; not {bool}; ({bool}); {int} > {int}; {int} = {int};
        {int} between {int} and {int}; {int} not in (1, {int}); {int} is null; s || 'b' = 'ab';
        s || s not like 'a%'; {int} = {int} is not true; {int} < {int} is null; b = not {bool};
        {int} is not distinct from {int}; {int} <> {int} is distinct from b; b = ({bool}) is false;
        {int} between 0 and {int} is not true; {int} >= {int} is not null is true; {int} = {int} isnull
    """,
}
# Across the tables: A. and B. are t1. and t2. in either order, ? is an order, and ~ a smaller one.
_RANGES = """
    A.i ? B.l; A.x ? B.y; A.s ? B.s; A.ts ? B.d; A<int> ? B<decimal>; A<time> ? B<time>; A<double> ? B<int>;
    A<text> ? B<text>; B.x between A.x * 0.5 and A.x * 2; B.ts between A.ts - interval 1 hour and A.ts;
    A.d between B.d and B.e; A.i >= B.i and A.i < B.l; not (A.m ? B.m); B.l between A.i - 2 and A.l + 1;
    A.i - B.l ? 2; A.l - B.i between -1 and 3; abs(A.i - B.i) ? 2; A.m + B.m ? 1.3; abs(A.m - B.i) ~ A.m;
    A.i - B.i ? B.l; 3 ? A.l - B.l + 1; A.i - B.i = 1; A.l - B.i <> 2; (A.l - B.l) / 4 ? 0.5;
    (A.i - B.l) * 3 ? 7; A.x - B.x ? 0.2; A.y - B.y between -0.1 and 0.1; abs(A.y - B.y) ? 0.2;
    A.x + B.y ? 0.3; abs(A.x - B.y) ~ A.x; abs(A.x - B.x) / (abs(B.x) + 1) ~ 0.1; A.i - B.l ? A.x;
    A.x - B.i ? 0.1; A.y - B.x = 0.1; 1 - (A.x - B.y) ? 0.9; datediff[A.d, B.e] ? 1;
    abs(datediff[A.d, B.d]) ? 30; datediff[A.d, B.d] between 1 and 30; A.ts - B.ts ? interval 30 minutes;
    A.te - B.ts between interval 0 hours and interval 24 hours; (A.d ? B.e or B.e is null);
    A.d >= B.d and (A.d < B.e or B.e is null); (A.i ? B.l or A.i is null or B.b);
    (A.s ? B.s or B.s is null); (A.y ? B.y or A.y is null); A.d ~ coalesce(B.e, date '9999-12-31');
    (B.l is null or A.i - B.l ? 1); A.d <= coalesce(B.e, A.d); (A.x - B.x ? 0.1 or B.x is null)
    | datediff(A.ts, B.te) ? 1; timestampdiff(hour, A.ts, B.ts) ? 1;
    abs(timestampdiff(minute, A.ts, B.te)) ~ 30; A.d - B.e ? interval 2 days; A.f - B.f ? 0.1;
    abs(A.f - B.f) ~ A.f; (A.l - B.i) div 3 ? -1; unix_timestamp(A.ts) - unix_timestamp(B.ts) ? 1800;
    abs(A.ts - B.d) ~ interval 30 days
"""
_DOUBLE_RANGES = """
    A.i ~ B.l and B.i ~ A.l; A.d ~ B.e and B.d ~ A.e; not (A.te ~ B.ts or B.te ~ A.ts);
    (A.d ~ B.e or B.e is null) and (B.d ~ A.e or A.e is null); (A.i = B.i or B.i is null);
    A.ts < coalesce(B.te, date '9999-01-01') and B.ts < coalesce(A.te, date '9999-01-01');
    (B.i is null or B.i <= A.l) and (B.l is null or A.l < B.l)
"""
_KEYS = """
    A.k = B.k; A.k = B.k; A.k = B.k; A.b is not distinct from B.b; lower(A.s) = trim(B.s); A.k + 1 = B.k;
    (A.i = B.l or (A.i is null and B.l is null)); A<bool> = B<bool>; cast(A.ts as date) = cast(B.te as date)
    | A.s <=> B.s; A.y <=> B.y
"""
_UNEQUAL = "A.id <> B.id; A.id <> B.id; A.s != B.s; A.k <> B.i; A.b is distinct from B.b"


def table(chance, rows):
    columns = {"id": pa.array(range(rows), pa.int64())}
    for name, (kind, pool) in POOLS.items():
        nulls = chance.choice([0, 0.2, 0.2])
        columns[name] = pa.array(
            [None if chance.random() < nulls else chance.choice(pool) for _ in range(rows)], kind
        )
    return pa.table(columns)


class Writer:
    def __init__(self, seed, is_portable):
        self.chance, self.is_portable = random.Random(seed), is_portable

    def _one_of(self, forms, is_leaf=False):
        portable, _, others = re.sub(r"\s+", " ", forms).replace(" | ", "\0").partition("\0")
        choices = [
            form.strip() for form in (portable if self.is_portable else f"{portable};{others}").split(";")
        ]
        return self.chance.choice(
            [form for form in choices if form and not (is_leaf and re.search(r"<\w+>", form))]
        )

    def expression(self, kind, table, depth=2):
        form = self._one_of(_FORMS[kind], is_leaf=depth == 0)
        form = re.sub(rf"(?<![\w'%<.!-])({'|'.join(POOLS)})(?![\w'%>(])", rf"{table}.\1", form)
        return re.sub(r"<(\w+)>", lambda found: self.expression(found[1], table, depth - 1), form)

    def as_typed(self, kind, depth=3):
        """With no brackets but those that its meaning needs, and perhaps not even those."""
        forms = _AS_TYPED[kind].split(";")
        form = self.chance.choice([form for form in forms if depth or "{" not in form]).strip()
        return re.sub(r"\{(\w+)\}", lambda found: self.as_typed(found[1], depth - 1), form)

    def on_table(self, kind, table, depth=2):
        """One that has a column."""
        while table not in (found := self.expression(kind, table, depth)):
            pass
        return found

    def _across(self, forms):
        tables = dict(zip("AB", self.chance.sample(["t1", "t2"], 2), strict=True))
        form = re.sub(
            r"[?~]",
            lambda sign: self.chance.choice(["<", "<=", ">", ">="][: 4 if sign[0] == "?" else 2]),
            self._one_of(forms),
        )
        form = re.sub(r"\b([AB])\.", lambda found: f"{tables[found[1]]}.", form)
        return re.sub(r"\b([AB])<(\w+)>", lambda found: self.on_table(found[2], tables[found[1]], 1), form)

    def range(self):
        """One that a measure's filter takes, since it is no complement of a range."""
        while re.search(r"abs\(.* >=? |<>|is null|coalesce", found := self._across(_RANGES)):
            pass
        return found

    def condition(self):
        chance = self.chance
        parts = [self._across(_KEYS) for _ in range(chance.choice([0, 0, 1, 1, 1]))]
        ranges = chance.choice([[], *[[_RANGES], [_RANGES, _RANGES], [_DOUBLE_RANGES]] * 3, [_RANGES] * 1])
        parts += map(self._across, ranges)
        if chance.random() < 0.3:
            parts.append(self._across(_UNEQUAL))
        if chance.random() < 0.3:
            parts.append(self.on_table("bool", chance.choice(["t1", "t2"])))
        chance.shuffle(parts)
        return " and ".join(parts) or "true"


def for_spark(sql):
    return re.sub(r"datediff\[", "datediff(", sql).replace("]", ")")


def for_duckdb(sql):
    """Its datediff takes a unit, and then the start before the end."""
    while "datediff[" in sql:
        start = sql.rindex("datediff[")
        stop = sql.index("]", start)
        sql = f"{sql[:start]}(- date_diff('day', {sql[start + len('datediff[') : stop]})){sql[stop + 1 :]}"
    return sql
