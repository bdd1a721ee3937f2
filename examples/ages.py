"""Find the mean age by sex, where some ages are missing."""

from statistics import fmean

import docstore
from docstore import emit


def map(this):
    if this.age is not None:
        emit(this.sex, this.age)


results = docstore.scan("fixtures/passengers.csv").map_reduce(map, lambda sex, ages: fmean(ages))
for each in results:
    print(each)
