"""Give each year's lowest, highest and mean temperature, and count hot and cold days."""

from statistics import fmean

import docstore
from docstore import counter, emit


def map(this):
    counter("hot days", this.high > 25)
    counter("cold days", this.low < 0)
    emit(this.day.year, this.low)
    emit(this.day.year, this.high)


def reduce(year, readings):
    return {"lowest": min(readings), "highest": max(readings), "mean": fmean(readings)}


response = docstore.scan("fixtures/weather.csv").map_reduce(map, reduce, full_response=True)
print(*response["results"], response["counters"], sep="\n")
