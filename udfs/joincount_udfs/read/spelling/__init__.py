"""How text spells numbers and times, whether it is a cell of CSV or the argument of a cast."""
