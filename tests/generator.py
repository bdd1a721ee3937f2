"""Seeded random documents, filters and pipelines, to compare with a real server's answers."""

import random
from datetime import datetime

from bson import Decimal128, Int64, ObjectId, Regex

NUMBERS = [0, 1, 1, 2, 3, -1, -7, 10, 2**31 - 1, Int64(4), Int64(2**62), 0.5, -2.5, 2.0, 1234.5678]
NUMBERS += [1e21, 1e-7, float("nan"), float("inf"), Decimal128("1.50"), Decimal128("-3")]
LEAVES = {
    "number": NUMBERS,
    "int": [0, 1, 1, 2, 3, -1, -2, 2.0],
    "text": ["", "a", "ab", "A b,c", " é b ", "12", "-1.5", "b,a,b", "2020-03-01", "1e3"],
    "date": [
        datetime(2020, 1, 31, 23, 30),
        datetime(2020, 2, 29),
        datetime(2021, 3, 28, 1, 30, 15, 250_000),
        datetime(2021, 10, 31, 0, 30),
        datetime(1969, 12, 28, 12),
    ],
    "bool": [True, False, None],
}
FIELDS = {
    "number": ["n", "m", "o.x"],
    "int": ["i"],
    "text": ["s", "t"],
    "date": ["d", "e"],
    "bool": ["b"],
    "array": ["v", "w", "r", "r.x"],
    "object": ["o"],
}
PATHS = [path for paths in FIELDS.values() for path in paths] + ["k", "k", "z", "z.x", "r.y"]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "millisecond"]
CHOICES = {
    "unit": UNITS,
    "zone": ["UTC", "Europe/Oslo", "America/New_York", "+05:30"],
    "count": [1, 2, 3],
    "direction": [1, -1, {"x": 1}, {"y": -1, "x": 1}],
    "pattern": ["a", "^a", "(b),?(c)?", "\\d*", Regex("B", "i")],
    "format": ["%Y-%m-%d %H:%M:%S.%L", "%j %U %V %G %u %w %b", "%z %Z"],
    "type": ["int", "long", "double", "decimal", "string", "bool", "date"],
    "name": ["x", "y"],
    "method": ["approximate"],
    "shares": [[0, 0.5, 0.9]],
}
# For each type of result, the operators that give it, with the types of their operands.
CALLS = {
    "number": """
        $add number number | $add number number number | $subtract number number
        $multiply number number | $divide number number | $mod number number | $abs number
        $ceil number | $floor number | $round number int | $trunc number int | $pow number int
        $sqrt number | $sum array | $sum any any | $avg array | $stdDevPop array | $toDouble any
        $toLong any | $toDecimal any | $subtract date date | $bitAnd int number | $bitNot int
        $dateDiff startDate=date endDate=date unit=unit timezone=zone
        $median input=array method=method""",
    "int": """
        $size array | $strLenCP text | $strLenBytes text | $indexOfCP text text | $cmp any any
        $indexOfBytes text text int | $indexOfArray array any | $indexOfArray array any int int
        $strcasecmp text text | $toInt any | $week date | $isoWeek date | $dayOfYear date
        $hour date=date timezone=zone | $dayOfWeek date=date timezone=zone""",
    "text": """
        $concat text text | $toUpper text | $toLower any | $substrCP text int int | $type any
        $substrBytes text int int | $trim input=text | $ltrim input=text chars=text | $toString any
        $replaceAll input=text find=text replacement=text | $dateToString date=date timezone=zone
        $replaceOne input=text find=text replacement=text
        $dateToString date=date format=format timezone=zone""",
    "date": """
        $add date int | $subtract date number | $toDate any | $dateFromString dateString=text
        $dateAdd startDate=date unit=unit amount=int timezone=zone
        $dateSubtract startDate=date unit=unit amount=int
        $dateTrunc date=date unit=unit binSize=count timezone=zone""",
    "bool": """
        $eq any any | $lt any any | $gte any any | $ne any any | $not any | $in any array
        $isArray any | $isNumber any | $toBool any | $setEquals array array | $anyElementTrue array
        $setIsSubset array array | $allElementsTrue array | $regexMatch input=text regex=pattern""",
    "array": """
        $concatArrays array array | $reverseArray array | $slice array int | $slice array int int
        $range int int | $split text text | $objectToArray object | $setDifference array array
        $sortArray input=array sortBy=direction | $regexFindAll input=text regex=pattern
        $minN input=array n=count | $lastN input=array n=count | $map input=array in=element
        $filter input=array cond=element | $percentile input=array p=shares method=method""",
    "object": """
        $mergeObjects object object | $mergeObjects array | $dateToParts date=date timezone=zone
        $setField field=name input=object value=any | $unsetField field=name input=object
        $regexFind input=text regex=pattern""",
    "any": """
        $cond bool any any | $ifNull any any | $arrayElemAt array int | $first array | $last array
        $min array | $max any any | $getField field=name input=object
        $convert input=any to=type onError=name
        $reduce input=array initialValue=any in=element""",
}
ACCUMULATORS = "$sum $avg $min $max $first $last $push $stdDevPop $stdDevSamp".split()  # noqa: SIM905


class Generator(random.Random):
    def value(self, kind="any", depth=2):
        if kind == "any" or self.random() < 0.08:
            kind = self.choice([*LEAVES, "int", "id", *["array", "object"] * bool(depth)])
        if kind == "array":
            inner = self.choice(["number", "int", "text", "any"])
            return [self.value(inner, max(depth - 1, 0)) for _ in range(self.randrange(4))]
        if kind == "object":
            names = self.sample("xy", self.randrange(3))
            return {name: self.value("int", max(depth - 1, 0)) for name in names}
        return ObjectId("5e5b" * 6) if kind == "id" else self.choice(LEAVES[kind])

    def documents(self, count):
        documents = []
        for number in range(count):
            fields = {name: self.value(kind) for kind in FIELDS for name in FIELDS[kind]}
            fields["r"] = [self.value("object") for _ in range(self.randrange(4))]
            fields |= {"k": self.choice([1, 1.0, 2, "a", None]), "z": self.value()}
            kept = [name for name in fields if "." not in name and self.random() < 0.9]
            documents.append({"_id": number} | {name: fields[name] for name in kept})
        return documents

    def expression(self, kind="any", depth=2):
        """Every call reads a field, since a server works out constants even where unreached."""
        if kind in CHOICES:
            return self.choice(CHOICES[kind])
        if kind == "element":
            return self.choice(["$$this", "$$this.x", {"$gt": ["$$this", "$i"]}, ["$$this", "$k"]])
        if kind == "any" or self.random() < 0.05:
            kind = self.choice(list(CALLS))
        if not depth or self.random() < 0.3:
            return "$" + self.choice(FIELDS.get(kind, PATHS))
        calls = CALLS[kind].strip().replace("\n", "|").split("|")
        name, *operands = self.choice(calls).split()
        if "=" not in operands[0]:
            return {name: [self.expression(each, depth - 1) for each in operands]}
        pairs = (each.split("=") for each in operands)
        return {name: {key: self.expression(each, depth - 1) for key, each in pairs}}

    def filter(self, depth=1):
        if depth and self.random() < 0.25:
            return {self.choice(["$and", "$or", "$nor"]): [self.filter(0), self.filter(0)]}
        kind = self.choice(list(FIELDS))
        value = self.value("int" if kind == "array" else kind)
        comparison = {self.choice(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]): value}
        condition = self.choice(
            [
                value,
                comparison,
                comparison,
                {"$in": [value, self.value()]},
                {"$exists": self.random() < 0.5},
                {"$elemMatch": comparison},
                {"$not": comparison},
                {"$type": self.choice(["number", "array", "null", "string"])},
            ]
        )
        return {self.choice(FIELDS[kind]): condition}

    def path(self):
        return "$" + self.choice(PATHS)

    def order(self):
        return {self.choice(PATHS): self.choice([1, -1]), "_id": 1}

    def accumulator(self):
        return self.choice(
            [{name: self.path()} for name in ACCUMULATORS]
            + [{name: {"input": self.path(), "n": 2}} for name in ("$firstN", "$maxN")]
            + [{"$bottomN": {"output": self.path(), "n": 2, "sortBy": {"i": 1, "_id": -1}}}]
        )

    def stages(self):
        """One stage, with what it needs for its answer to have one order and no stray error."""
        path, by_id = self.choice(PATHS), {"$sort": {"_id": 1}}
        key = self.choice([self.path(), None, {"p": self.path()}, {"p": "$k", "q": self.path()}])
        window = {"documents": self.choice([[-1, 1], ["unbounded", 0], [1, "unbounded"], [-3, -2]])}
        join = {"from": "c", "as": "j"}
        ids = {"$set": {"j": {"$sortArray": {"input": "$j._id", "sortBy": 1}}}}
        return self.choice(
            [
                [{"$match": self.filter()}],
                [{"$match": {"$expr": {"$lt": [self.path(), self.path()]}}}],
                [{"$project": {path: 1, self.choice(["q", "r.q", "z.q"]): self.path()}}],
                [{"$project": {path: 0}}],
                [{"$set": {path: self.path()}}],
                [{"$unwind": f"${path}"}],
                [{"$unwind": {"path": f"${path}", "preserveNullAndEmptyArrays": True}}],
                [{"$unwind": {"path": f"${path}", "includeArrayIndex": "q"}}],
                [{"$group": {"_id": key, "n": self.accumulator(), "z": self.accumulator()}}, by_id],
                [{"$sort": self.order()}, {"$skip": 1}, {"$limit": 5}],
                [{"$count": "n"}],
                [{"$bucket": {"groupBy": self.path(), "boundaries": [0, 2, 9], "default": "o"}}],
                [{"$bucketAuto": {"groupBy": self.path(), "buckets": self.randrange(1, 6)}}],
                [{"$lookup": join | {"localField": path, "foreignField": self.choice(PATHS)}}, ids],
                [
                    {
                        "$graphLookup": join
                        | {"startWith": f"${path}", "connectFromField": "v", "connectToField": "i"}
                    },
                    ids,
                ],
                [
                    {
                        "$setWindowFields": {
                            "partitionBy": "$k",
                            "sortBy": {"_id": 1},
                            "output": {"q": self.accumulator() | {"window": window}},
                        }
                    },
                    by_id,
                ],
            ]
        )

    def pipeline(self, documents):
        if self.random() < 0.6:
            one = {"$match": {"_id": self.randrange(documents)}}
            return [one, {"$project": {"q": self.expression(depth=self.choice([1, 1, 2]))}}]
        stages = []
        for _ in range(self.choice([1, 1, 2, 3])):
            more = self.stages()
            # After $unwind, documents share an _id, and a sort could leave them in any order.
            if "'$unwind'" not in repr(stages) or "'_id': " not in repr(more[0]):
                stages += more
        return stages
