"""The grouped counter: a pandas UDF for `groupBy(...).applyInPandas`.

A group is one partition: a range of one hot key's values, or many small keys together. So no key can
outgrow a task, and a million keys do not cost a call each.
"""

from typing import Any

from joincount_udfs.spark.feeds import Work
from joincount_udfs.spark.rank import COLUMNS, count_messages


def grouped_counter(group: Any, work: Work, receivers: int) -> Any:
    import pandas as pd

    messages = group[COLUMNS].itertuples(index=False, name=None)
    return pd.DataFrame(list(count_messages(messages, work, receivers)), columns=COLUMNS)
