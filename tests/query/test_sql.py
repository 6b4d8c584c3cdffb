"""The conditions that are accepted, and how the others are refused."""

from datetime import date

import pyarrow as pa
import pytest

import joincount

pytestmark = pytest.mark.oldest
TABLE = pa.table(
    {"a": [1, 1, 2], "b": [1, 2, 3], "s": ["x", "y", "5"], "d": [date(2024, 1, n) for n in (1, 2, 3)]}
)
ACCEPTED = {
    "T1.A = T2.`a` -- a remark": 5,
    't1."a" != t2.a': 4,
    "t1.b > 1 + t2.b": 1,
    "t1.b > t2.b and t2.b < t1.b": 3,
    "t1.b between 1 and t2.b": 6,
    "t1.a = '1'": 6,
    "t1.d > '2024-01-01'": 6,
    "t1.d > t2.d + 1": 1,
    "t1.d > t2.d - interval '1 day 2 hours'": 8,
    "t1.d > t2.d - interval 1000000 years": 9,
    "t1.d > t2.d - interval '-1 day'": 1,
    "t1.d > t2.d + interval -1 day": 6,
    "t1.d > t2.d + interval ('-1') day": 6,
    "t1.d > t2.d - interval '0.5 days'": 6,
    "t1.d > t2.d + interval '23.25 hours'": 3,
    "t1.d > t2.d + interval '1 day -1 hour'": 3,
    "t1.d > t2.d - interval 1 day 2 hours": 8,
    "interval 1 DAY + t2.d < t1.d and t1.a = 2": 1,
    "t1.d between t2.d - interval '1 day' and t2.d": 5,
    "t1.a > t2.a and t1.b > t2.b": 2,
    "t1.a = t1.b": 3,
    "t1.a + 1 = t2.a": 2,
    "t1.b > 3 - t2.b": 6,
    "t1.a <> t2.a and t1.b <> t2.b": 4,
    "1 = 0": 0,
    "t1.a = t2.a and null": 0,
    "cast(t1.s as string) = cast(t2.b + 2 as string)": 1,
    "(" * 20 + "t1.a = t2.a" + ")" * 20: 5,
}
REFUSED = [
    ("", "not one condition|not valid SQL"),
    ("t1.a = t2.a; drop table x", "not valid SQL"),
    ("t1.a = t2.a or t1.b = t2.b", "(?s)OR t1.b.*subtract the count of A and B.*A condition is an AND of"),
    ("t1.a = 1 or t2.a = 1", "an OR across the tables"),
    ("t1.b not between t2.a and t2.b", "an OR across the tables"),
    ("t1.a > t2.a and t1.b > t2.b and t1.d > t2.d", "more than two ranges"),
    ("greatest(t1.a, t2.a) < least(t1.b, t2.b)", "write t1.start < t2.end"),
    ("(t1.a - t2.a) * (t1.b - t2.b) > 0", "product of two differences"),
    ("(t1.a - t2.a) / 3.0 < 1", "cannot be moved across exactly"),
    ("t1.d - t2.d < interval 1 month", "no fixed length"),
    (
        "reflect('java.lang.System', 'exit') = t2.a and (t1.a < t2.a or t1.b < t2.b) and lowr(t1.s) = t2.s "
        "and t1.a > t2.a and t1.b > t2.b and t1.d > t2.d",
        "(?s)4 parts.*calls reflect.*an OR.*nearest name is lower.*more than two ranges",
    ),
    ("t1.a in (select 1)", "not an expression that can be evaluated"),
    ("cast(t1.a as json) = t2.a", "not a type to cast to"),
    ("t1.d > 2024-02-01", "write a date in quotes"),
    ("t1.d - t1.d > 2 and (t1.a = 1) = 1", "true or false"),
    ("(t1.a = t2.a or t2.a is null) and t1.b < t2.b", "two open ends counts twice"),
    ("t1.s like t2.s", "has to be a constant"),
    ("a = t2.a", "not a column of t1 or t2"),
    ("t1.nope = t2.a", "nope.*b"),
    ("t1.s = t2.a", "t1.s .*t2.a .*no common type"),
    ("t1.a > t2.a + interval 1 day", "cannot take that offset"),
    ("t1.d > '2024-13-01'", "not a valid"),
    ("t1.d > t2.d - interval '1.5' months", "whole number of months"),
    ("t1.d > t2.d - interval '" + "1 days " * 50 + "!'", "not an interval"),
    ("t1.d > t2.d - interval '1 12' day to minute", "not an interval"),
    ("t1.d > t2.d - interval t2.a day", "not a constant"),
    ("t1.d > t2.d - interval 2 fortnights", "no known unit"),
    ("(" * 21 + "t1.a = t2.a" + ")" * 21, "nested more than 20"),
    ("t1.a = t2.a" + " " * 10_000, "the limit is 10,000"),
]


@pytest.mark.parametrize("on", ACCEPTED)
def test_accepted_forms(on):
    assert joincount.count(TABLE, TABLE, on) == ACCEPTED[on]


@pytest.mark.parametrize(("on", "message"), REFUSED, ids=lambda text: text[:40])
def test_refusals_say_what_is_at_fault(on, message):
    with pytest.raises(joincount.InputError, match=message):
        joincount.count(TABLE, TABLE, on)
