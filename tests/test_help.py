"""What help() and an editor show: the docstrings' examples are true, and no option is left out."""

import doctest
import inspect
import re

import pytest

import joincount
from joincount.options import declared as options
from joincount.options.keywords import AnyKeywords, ReadingKeywords
from joincount.running.futures import CountFuture

FUNCTIONS = [value for value in map(vars(joincount).get, joincount.__all__) if inspect.isfunction(value)]


@pytest.mark.parametrize("documented", [joincount, CountFuture, *FUNCTIONS], ids=lambda one: one.__name__)
def test_examples_print_what_they_show(documented):
    examples = doctest.DocTestParser().get_doctest(documented.__doc__, {}, documented.__name__, None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted >= 3
    assert outcome.failed == 0


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda one: one.__name__)
def test_a_docstring_explains_each_argument_in_order(function):
    labels = re.findall(r"^    ([\w*, ]+): ", inspect.getdoc(function), re.MULTILINE)
    assert re.findall(r"\w+", " ".join(labels)) == list(inspect.signature(function).parameters)


def test_every_option_is_a_typed_keyword():
    assert options.ALL.keys() - AnyKeywords.__annotations__.keys() == {"on", "json"}


def test_every_reading_keyword_has_the_same_type_for_each_table():
    types = ReadingKeywords.__annotations__
    shared = {name: kind for name, kind in types.items() if not name.startswith(("t1_", "t2_"))}
    assert types == {prefix + name: kind for prefix in ("", "t1_", "t2_") for name, kind in shared.items()}


def test_the_package_explains_every_keyword():
    keywords = {name for name in joincount.Keywords.__annotations__ if not name.startswith(("t1_", "t2_"))}
    assert set(re.findall(r"^    (\w+): ", joincount.__doc__, re.MULTILINE)) == keywords
