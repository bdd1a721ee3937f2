"""Find the mean delay by weekday, into pandas."""

from statistics import fmean

import pandas as pd

import docstore
from docstore import emit

results = docstore.scan("fixtures/flights.csv").map_reduce(
    lambda this: emit(this.day.isoweekday(), this.delay),
    lambda weekday, delays: fmean(delays),
    query={"delay": {"$exists": True}},
)
table = pd.DataFrame(results).rename(columns={"_id": "weekday", "value": "delay"})
print(table)
