"""The grouped counter: a pandas UDF for `groupBy(...).applyInPandas`.

A group is one partition: a range of one hot key's values, or many small keys together. So no key can
outgrow a task, and a million keys do not cost a call each.
"""

from typing import TYPE_CHECKING

from joincount_udfs.spark.feeds import Work
from joincount_udfs.spark.messages import Message
from joincount_udfs.spark.rank import reduce_messages

if TYPE_CHECKING:
    import pandas as pd


def grouped_counter(group: "pd.DataFrame", work: Work, receivers: int) -> "pd.DataFrame":
    import pandas as pd

    columns = list(Message._fields)
    messages = map(Message._make, group.sort_values("place")[columns].itertuples(index=False, name=None))
    return pd.DataFrame(list(reduce_messages(messages, work, receivers)), columns=columns)
