"""Seeded random jobs in Python, and awkward documents for them to read.

A form is source with holes, such as `<int>`, each of which is filled by a form of that type. Since
types mostly fit, most inputs run compiled, and since they sometimes do not, some are handed back.
"""

import random
import re
from datetime import datetime
from textwrap import indent

from bson import Binary, DatetimeMS, DBRef, Decimal128, Int64, ObjectId, Regex

USUAL = {
    "int": [0, 1, 1, 2, 3, 5, 7, -1, -2, -7, 12, 255, 1000, Int64(4), Int64(-3), True, 2**31],
    "real": [
        *(0.0, -0.0, 0.1, 0.2, 0.5, 1.5, 2.5, -0.5, -2.5, 0.125, 2.675, 1.005, 0.285, 1.0, 3.0),
        *(19.99, -1234.5678, 1e-4, 99999.995, 1e6, 0.045, -0.004, 1e9 + 0.1),
    ],
    "text": [
        *("", "a", "b", "ab", "A b,c", " a  b ", "b,a,,b", "it's o1d", "-12", "+7", "ABC", "aaa"),
        *("a\tb\n", "\x1ca\x1f", "a\0b", "the quick brown fox jumps over the lazy dog a b"),
        *("é b\u00a0c", "\u2003Ünï\u3000", "٣²", "a😀b"),
    ],
    "digits": ["0", "12", "-7", "+3", " 42\n", "007", "-0", "123456789012345"],
    "moment": [
        datetime(2020, 2, 29, 23, 59, 59, 999_000),
        datetime(2021, 1, 3),
        datetime(2024, 12, 30, 12, 30, 15, 50_000),
        datetime(1970, 1, 1),
        datetime(1969, 12, 31, 23, 59, 59, 1000),
        datetime(1900, 3, 1, 6),
        datetime(1000, 1, 1),
    ],
}
ODD = {
    "int": [2**53, 2**53 + 1, -(2**53) - 1, 2**62 - 1, 2**62, 2**63 - 1, -(2**63), Int64(2**40)],
    "real": [
        *(float("nan"), float("inf"), float("-inf"), 1e16, -1e16, 1e22, 1e308, 5e-324, 1e-5),
        *(2.0**53, 2.0**63, 0.1 + 0.2, 1 / 3, 2.0**52 - 0.5, 0.49999999999999994),
    ],
    "text": ["İi", "ΑΣ Σa", "ßǅﬁ", "\u0085x\u200b", "Ⱥẞ", "$a", "a.b", "\uffff\U00010000"],
    "digits": ["1_0", "1.", ".5", "-.", "1e3", "inf", "٣", "9" * 18, "9" * 19, "- 1", "\x1c1"],
    "moment": [datetime(999, 12, 31), datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59)],
}
STRANGERS = [None, Decimal128("1.5"), b"ab", Binary(b"a", 5), Regex("a"), DatetimeMS(2**60)]
STRANGERS += [DBRef("c", 1), [], {}, [[1], {"x": [2]}], "a", 1, 1.0, False]

PRELUDE = """\
import builtins
import math
from datetime import date, datetime, timedelta
from math import floor
from statistics import fmean, mean

from bson import Int64, ObjectId

from docstore import counter, emit

LIMIT, RATE, START, WEEK = 3, 0.075, datetime(2020, 6, 1), timedelta(days=7)
STOP = frozenset({"a", "the", ""})
PRIMES = [2, 3, 5, 7]
SCORES = {letter: ord(letter) for letter in "abcdefghijklm"}
SETTINGS = {"step": 0}

def scaled_by(factor):
    return lambda number: number * factor

doubled = scaled_by(2)

def clamped(number, low=0, *, high=10):
    if number < low:
        return low
    return high if number > high else number

def field(document, name):
    return document[name]

def first_of(document):
    return document.i

def inner_of(document):
    document = document.o
    return document.x

def tallied(words):
    counts = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1
    return counts

def pushed(items, item):
    items.append(item)
    return len(items)

"""

FIELDS = {
    "int": "this.i; this.j; this['i']; this.o.x; this.get('j', 0); field(this, 'i')"
    "; first_of(this); inner_of(this)",
    "real": "this.x; this.y; this.o['y']",
    "text": "this.s; this.t; this.o.name",
    "digits": "this.n",
    "moment": "this.d; this.e; this.o.day",
    "ints": "this.v; this.items",
    "reals": "this.w",
    "texts": "this.tags",
    "table": "this.m",
    "any": "this.z; this.z; this.absent; this._id; this.id; this.o; this.r; this.o.absent",
}
CONSTANTS = {
    "int": "0; 1; 2; -3; 10; True; LIMIT; SETTINGS['step']",
    "small": "0; 1; 2; 3",
    "step": "1; 2; 3; -1; -2; 7",
    "real": "0.5; -0.0; 2.0; 0.1; RATE; math.pi",
    "text": "'a'; ''; 'b '; 'é'",
    "mark": "'a'; ','; ' '; 'aa'; 'b'; 'é'",
    "digits": "'5'",
    "bool": "True; False",
    "moment": "START",
    "day": "date(2020, 1, 31)",
    "span": "WEEK",
    "ints": "PRIMES; []; [1, 2]",
    "reals": "[0.1, 0.2, 0.3]; [1e16, 1.0, 1, -1e16]",
    "texts": "['b', 'a']",
    "table": "SCORES; {}",
    "set": "STOP; {'a', 'b'}",
    "any": "None; (1, 'a')",
}
UNIONS = {
    "number": "int real",
    "numbers": "ints reals",
    "list": "ints reals texts",
    "time": "moment day",
    "plain": "int text bool moment day real",
    "sized": "text ints texts table set",
    "value": "int real text bool moment day ints reals texts table any",
}
# A plus sign before a factor keeps a text or a list from being repeated billions of times.
FORMS = {
    "int": """
        (<int> + <int>); (<int> - <int>); (+<int> * +<int>); (<int> // <step>); (<int> % <step>)
        (<int> // (<int> or 1)); (<step> ** <small>); (<int> & <int>); (<int> | <int>); (-<int>)
        (<int> ^ <int>); (<int> >> <small>); (+<int>); abs(<int>); floor(<number>); len(<sized>)
        math.ceil(<number>); math.trunc(<number>); round(<number>); round(<int>, 1)
        int(<number>); int(<digits>); int(<bool>); sum(<ints>); sum(<ints>, <int>); len(this)
        sum(<table>.values()); sum(<bool> for n in <ints>); min(<int>, <int>); doubled(<int>)
        max(<ints>, default=<int>); max(<int>, <int>, <int>, key=abs); <text>.find(<text>)
        min(<ints>, key=lambda n: n % 3, default=0); <text>.count(<mark>); <list>.count(<plain>)
        <time>.year; <time>.month; <time>.day; <moment>.hour; <moment>.minute; <moment>.second
        <moment>.microsecond; <time>.weekday(); <time>.isoweekday(); <time>.isocalendar().week
        <time>.isocalendar()[0]; <time>.isocalendar()[2]; <span>.days; <span>.seconds
        <table>.get(<text>, <int>); (<ints> + [4])[0]; ([4] + <ints>)[-1]; clamped(<int>)
        clamped(high=<int>, number=<int>); next((n for n in <ints> if n > <int>), <int>)
        (<int> if <bool> else <int>); (<int> or <int>); (<int> and <int>)
        sum(a - b for a, b in zip(<ints>, <ints>)); sum(range(<small>, 9, <step>))
        round(<int>, -<small>); divmod(<int>, <step>)[<small> % 2]
        sum(builtins.map(len, <texts>))""",
    "real": """
        (<real> + <number>); (<number> - <real>); (+<real> * +<number>); (<number> / <step>)
        (<number> / (<number> or 0.3)); (<real> // (<number> or 2)); (<number> % (<real> or 0.7))
        (<real> ** <small>); (abs(<number>) ** 0.5); (<step> ** -2); (-<real>); abs(<real>)
        round(<real>, <small>); round(<real>, 2); round(<real>, 9); float(<number>)
        float(<digits>); float(<digits>.strip() + '.25'); math.sqrt(abs(<number>)); (+<real>)
        math.log(abs(<number>) + 1); math.log10(abs(<number>) + 0.5); math.exp(<number> % 9)
        sum(<reals>); sum(<numbers>, <real>); sum(<ints> + <reals>); sum(<reals> + <ints> + <reals>)
        sum(n / <step> for n in <numbers>); <span>.total_seconds(); max(<number>, <real>)
        min(<reals>, default=0.0); clamped(<real>, -1.5); (0.1 * <real> + <real>)
        round(<real> * 100, -<small>); math.fsum(<numbers>); fmean(n for n in <numbers> + [1])
        mean(<numbers> + [<number>]); mean(<reals> + <reals> + [0.1]); min(<real>, float('inf'))""",
    "text": """
        (<text> + <text>); <text>.lower(); <text>.upper(); <text>.title(); <text>.capitalize()
        <text>.strip(); <text>.lstrip(); <text>.rstrip(); <text>.strip(<text>); str(<plain>)
        <text>.lstrip(<mark>); <text>.rstrip(None); <text>.replace(<mark>, <text>); str(this.id)
        <text>.replace(<mark>, <text>, <int>); <text>.partition(<mark>)[<small> % 3]; str(None)
        <text>.removeprefix(<text>); <text>.removesuffix(<text>); <text>.ljust(<step>)
        <text>.rjust(<step>, '*'); <text>.zfill(<step>); <text>[<int>:]; <text>[:<int>]
        <text>[<int>:<int>:<step>]; <text>[::<step>]; (<text> + 'é')[0]; ('x' + <text>)[-1]
        <text>.join(<texts>); '-'.join(str(n) for n in <ints>); ''.join(reversed(this.s))
        <time>.isoformat(); <time>.strftime('%Y-%m-%d %j %u %V %G %y'); format(<number>, '.1f')
        <moment>.strftime('%H:%M:%S.%f'); <time>.strftime('%a %A %w %b %B'); max(<text>, <text>)
        f"{ <plain>}:{ <int>:03d}"; f"{ <number>:.2f}{ <int>:4}"; format(<real>, '08.3f')
        f"{ <time>:%Y/%m}"; format(<text>, '*>6'); format(<int>, '<4'); format(<text>, '3s')
        format(<number>, 'f'); format(<real>, '.0f'); format(<real>, '>9.12f')
        ('%s=%d%%' % (<plain>, <int>)); ('%.2f' % <number>); ('%03d %f' % (<int>, <real>))
        '{} {:>5}{{}}'.format(<plain>, <text>); min(<set>, default=''); (<text> or <text>)
        max(<texts>, key=len, default=''); next((w for w in <texts> + ['z'] if w))
        <text>.casefold(); <time>.strftime('%U %W'); f"{ <int>:,}"; format(<real>, '12,.2f')""",
    "bool": """
        (<number> < <number>); (<number> <= <number>); (<number> == <number>); (<text> > <text>)
        (<value> == <value>); (<value> != <value>); (<moment> >= <moment>); (<day> < <day>)
        (<span> > <span>); (<ints> < <ints>); ((<int>, <text>) <= (<int>, <text>)); (not <value>)
        (<number> < <number> <= <number>); (<text> in <text>); (<plain> in <list>); bool(<value>)
        (<text> not in <set>); (<plain> in <table>); (<text> in <table>.keys()); ('z' in this)
        (<plain> in (1, 'a', None)); (<number> in {0, 1, 2.5}); (<value> is None); bool(<span>)
        (<value> is not True); (<bool> and <bool>); (<bool> or <bool>); (<bool> & <bool>)
        (<bool> ^ <bool>); <text>.startswith(<text>); <text>.endswith((<mark>, <text>))
        <text>.isspace(); <text>.isdigit(); <text>.isalpha(); <text>.isalnum(); <text>.islower()
        <text>.isupper(); math.isnan(<number>); any(<list>); all(n > <int> for n in <numbers>)
        isinstance(<value>, int); isinstance(<value>, (float, str, bool)); (this.id < this.o.id)
        isinstance(<value>, list | dict); isinstance(<value>, (date, Int64)); (<table> == <table>)
        isinstance(<value>, (datetime, tuple, ObjectId))""",
    "moment": """
        (<moment> + <span>); (<moment> - <span>); datetime(<time>.year, <time>.month, 28)
        datetime(1999, 12, 31, <small>, <int> % 60, 59); max(<moment>, <moment>)
        <moment>.replace(day=<step>); <moment>.replace(hour=0, second=<small>, microsecond=0)""",
    "day": """
        <moment>.date(); date(<time>.year, <time>.month, 1); (<day> + timedelta(days=<step>))
        date(2023, 2, <time>.day); <day>.replace(month=2); <day>.replace(day=1)""",
    "span": """
        (<moment> - <moment>); (<day> - <day>); timedelta(hours=<step>, seconds=<int>)
        timedelta(weeks=<step>, minutes=<int>); (<span> + <span>)""",
    "ints": """
        [<int>, <int>]; (<ints> + <ints>); <ints>[<int>:<int>]; <ints>[::<step>]; sorted(<ints>)
        sorted(<ints>, reverse=<bool>); sorted(<ints>, key=lambda n: n % 2, reverse=True)
        [n + <int> for n in <ints> if n if <bool>]; [a + b for a in <ints> for b in range(a % 3)]
        list(range(<int> % 5)); list(<table>.values()); <ints>.copy(); sorted(set(<ints>))
        [n for n, _ in enumerate(<list>, <int>)]; [len(w) for w in <texts>]; list(tuple(<ints>))
        [row.x for row in this.r]; list(reversed(PRIMES)); sorted({n % 4 for n in <ints>})""",
    "reals": """
        [<real>, <number>, <real>]; [n / 10 for n in <numbers>]; sorted(<reals> + <ints>)
        (<reals> + <numbers>); sorted(<reals>, key=abs)
        sorted({n for n in <reals> + <ints> if n == n})""",
    "texts": """
        <text>.split(); <text>.split(<mark>); <text>.split(None, <int>); list(<text>); list(this)
        <text>.split(<mark>, maxsplit=<int>); sorted(<texts>); sorted(<set>); list(<table>)
        sorted(<table>.keys()); [w.lower() for w in <texts> if w not in STOP]; [<text>, <text>]
        [k for k, n in <table>.items() if n > <int>]; sorted(<texts>, reverse=True, key=len)
        [k for k, _ in sorted(<table>.items(), key=lambda pair: (-pair[1], pair[0]))]
        <text>.rsplit(<mark>, <int>); <text>.rsplit(' '); (<text> + '\\r\\n' + <text>).splitlines()
        list(builtins.map(str, <ints>)); list(builtins.map(lambda w: w + <text>, <texts>))""",
    "table": """
        {'a': <int>, 'b': <int>}; {<text>: <int>, <text>: <int>}; dict(a=<int>, count=<int>)
        {w: len(w) for w in <texts>}; dict(zip(<texts>, <ints>)); dict(<table>); <table>.copy()
        tallied(<texts>); tallied(<text>); dict(<table>.items())""",
    "set": "set(<texts>); set(<text>); {<text>, <text>}; {w[:1] for w in <texts>}; set(<set>)",
    "any": """
        <value>; (<value>, <value>); [<value>]; {'k': <value>, 'n': [<value>]}; {<plain>: <value>}
        (<value> or <value>); (<value> if <value> else <value>); tuple(<list>); this; this.copy()
        list(zip(<list>, <text>)); list(enumerate(<table>)); <table>.get(<plain>); <span>""",
    "key": """
        <plain>; <plain>; <plain>; <small>; (<plain>, <plain>); {'a': <plain>, 'b': <bool>}
        <value>""",
}
# What a statement adds to a variable is cut short, or a loop could double it at each turn.
STATEMENTS = [
    "<effect>",
    "<effect>",
    "<new:int> = <int>",
    "<new:real>: float = <real>",
    "<new:text> = <new:text> = <text>",
    "<new:int>, (<new:text>, <new:any>) = <int>, [<text>, <any>]",
    "<new:text>, _, <new:text> = <text>.partition(<mark>)",
    "count = count + (count := <int>) + count",
    "<new:int>, *<new:ints> = [<int>] + <ints>",
    "<new:any>, <new:any> = zip(*[(n, <text>) for n in <ints> + [1]])",
    "count += <int>",
    "count //= <step>",
    "amount += <number>",
    "amount *= <real>",
    "label += <text>[:9]",
    "found.append(<int>)",
    "found.extend(<ints>[:9])",
    "found += <ints>[:9]",
    "found.sort()",
    "found.sort(key=lambda n: (n % 2, <int>), reverse=<bool>)",
    "alias = found\nalias += [<int>]\nfound[-1] -= <int>",
    "count = pushed(found, <int>) + pushed(item=len(found), items=found)",
    "seen.add(<text>)",
    "totals[<text>] = <int>",
    "totals.update(<table>)",
    "count = totals.setdefault(<text>, <int>)",
    "totals['n'] = 1\ntotals['n'] += <int>",
    "counter(<text>)",
    "counter('n', <int> % 100)",
    "assert <bool> or <bool> or <int> != 1, 'no'",
    "if <int> == 7:\n    raise ValueError(<text>)",
    "if <int> == 12:\n    raise KeyError",
    "if <bool>:\n<a block>",
    "if <value>:\n<a block>\nelif <bool>:\n    pass\nelse:\n<a block>",
    "for <new:int> in <ints>[:4]:\n<a block>\n    if <bool>:\n        break",
    "for <new:text> in <texts>[:4]:\n    if <bool>:\n        continue\n<a block>",
    "for <new:int> in range(<small>, <small> + 2 * <step>, <step>):\n<a block>",
    "for <new:int>, <new:text> in enumerate(<text>[:3]):\n<a block>",
    "for <new:text>, <new:int> in dict(<table>).items():\n    count += <int>",
    "for <new:text> in <table>:\n    count += 1",
    "turns = <small>\nwhile turns > 0:\n    turns -= 1\n    amount += <real>",
    "try:\n    count = int(<digits>)\n<a block>\nexcept (ValueError, TypeError):\n    count = -1",
]
LOCALS = {
    "int": ("count", "0"),
    "real": ("amount", "0.0"),
    "text": ("label", "''"),
    "ints": ("found", "[]"),
    "table": ("totals", "{}"),
    "set": ("seen", "set()"),
}
EMITS = [
    "emit(<key>, {})",
    "emit(value={}, key=<small>)",
    "yield <key>, {}",
    "pair = [<key>, {}] if <bool> else None\nyield pair",
    "yield from ((w, {}) for w in <texts>[:3])",
]
PARTS = {"i": "int", "x": "real", "s": "text", "d": "moment", "v": "ints", "m": "table"}
"""What a map emits when its reduce is to compute, and so what that reduce can read."""
FOLDS = {
    "int": "len(values); sum(each.i for each in values); values[0].i; values[-1]['i']",
    "real": "sum(each.x for each in values); max(each['x'] for each in values); values[0].x",
    "text": "values[0].s; min(each.s for each in values)",
    "moment": "max(each.d for each in values); values[-1].d",
    "ints": "[each.i for each in values]; [n for each in values for n in each.v]; values[0].v",
    "reals": "[each.x for each in values]",
    "texts": "[each.s for each in values]",
    "table": "values[0].m",
    "any": "key; values; values[0]; values[1:]",
}
RESULTS = {
    "int": "value.i; value['i']",
    "real": "value.x",
    "text": "value.s",
    "moment": "value.d",
    "ints": "value.v",
    "table": "value.m",
    "any": "key; value; value.absent",
}


def listed(forms):
    return [each.strip() for each in re.split("[;\n]", forms) if each.strip()]


class Jobs(random.Random):
    misfits = 0
    """The share of holes that get a form of any type, so that Python may well raise."""

    def value(self, kind):
        if self.random() < 0.004:
            return self.choice(STRANGERS)
        return self.choice((ODD if self.random() < 0.04 else USUAL)[kind])

    def values(self, kind):
        return [self.value(kind) for _ in range(self.choice([0, 1, 2, 3, 3, 5, 12]))]

    def document(self, number):
        kinds = {"int": "ij", "real": "xy", "text": "st", "digits": "n", "moment": "de"}
        fields = {name: self.value(kind) for kind, names in kinds.items() for name in names}
        inner = {"x": "int", "y": "real", "name": "text", "day": "moment"}
        fields |= {
            "id": ObjectId(self.randbytes(12)),
            "o": {name: self.value(kind) for name, kind in inner.items()},
            "v": self.values("int"),
            "items": self.values("int"),
            "w": self.values("real"),
            "tags": self.values("text"),
            "m": {name: self.value("int") for name in self.sample("abcdefghijk", number % 11)},
            "r": [{"x": each} for each in self.values("int")],
            "z": self.choice([self.value(self.choice(list(USUAL))), None, *STRANGERS[7:]]),
        }
        fields["o"]["id"] = ObjectId(self.randbytes(12))
        return {"_id": number} | {name: x for name, x in fields.items() if self.random() > 0.004}

    def expression(self, kind, names, depth):
        if kind not in ("small", "step") and self.random() < self.misfits:
            kind = "value"
        while kind in UNIONS:
            kind = self.choice(UNIONS[kind].split())
        is_leaf = kind not in FORMS or depth <= 0 or self.random() < 0.25
        if is_leaf and kind in names and self.random() < 0.85:
            return self.choice(names[kind])
        if is_leaf and kind in CONSTANTS and (depth < 0 or kind in names or kind not in FORMS):
            return f"({self.choice(listed(CONSTANTS[kind]))})"
        # Only a map has `this`. Before 3.12 an f-string cannot be within another.
        barred = ["this"] * ("this._id" not in names["any"]) + ['f"'] * (depth != 2)
        forms = [each for each in listed(FORMS[kind]) if not any(x in each for x in barred)]
        return self.filled(self.choice(forms), names, depth - 1)

    def filled(self, form, names, depth):
        return re.sub(r"<(\w+)>", lambda hole: self.expression(hole[1], names, depth), form)

    def statement(self, names, effect, depth):
        """Adds the variables that it sets to `names`."""
        form = self.choice([each for each in STATEMENTS if depth or "<a block>" not in each])
        within = {kind: list(each) for kind, each in names.items()}

        def declared(hole):
            name = f"{hole[1]}_{self.randrange(1000)}"
            within.setdefault(hole[1], []).append(name)
            return name

        def block(_):
            return indent(self.block(within, effect, depth - 1), "    ")

        form = re.sub(r"<new:(\w+)>", declared, form.replace("<effect>", effect()))
        source = re.sub("<a block>", block, self.filled(form, names, 1))
        if not form.startswith("for"):
            names |= within
        return source

    def block(self, names, effect, depth):
        names = dict(names)
        return "\n".join(self.statement(names, effect, depth) for _ in range(self.randint(1, 3)))

    def function(self, heading, inputs, last, effect=lambda: "pass"):
        names = {kind: listed(forms) for kind, forms in inputs.items()}
        lines = []
        if self.random() < 0.5:
            for kind, (name, start) in LOCALS.items():
                lines.append(f"{name} = {start}")
                names[kind] = [*names.get(kind, ()), name, name]
            lines.append(self.block(names, effect, 2))
        lines.append(self.filled(last, names, self.choice([1, 2, 2, 3])))
        return f"def {heading}:\n" + indent("\n".join(lines), "    ") + "\n\n"

    def job(self):
        """The source of a module with a `map`, and perhaps a `reduce`, `combine` or `finalize`."""
        self.misfits = 0.2 if self.random() < 0.1 else 0
        if self.misfits or self.random() < 0.55:
            return self.computing_map()
        record = "{'i': this.i, 'x': this.x, 's': this.s, 'd': this.d, 'v': this.v, 'm': this.m}"
        key = self.choice(["this._id % 7", "this.j", "this.t", "(this.z, 1)", "this.e.date()"])
        source = f"map = lambda this: emit({key}, {record})\n\n"
        if self.random() < 0.25:
            source += self.function("combine(key, values)", FOLDS, self.changed("values[0]"))
        if self.random() < 0.6:
            return source + self.function("reduce(key, values)", FOLDS, "return <value>")
        source += self.function("reduce(key, values)", FOLDS, self.changed("dict(values[-1])"))
        last = self.choice(["return <value>", "value.extra = <plain>\nvalue.i += 1\nreturn value"])
        return source + self.function("finalize(key, value)", RESULTS, last)

    def changed(self, record):
        name, kind = self.choice(list(PARTS.items()))
        return f"record = {record}\nrecord[{name!r}] = <{kind}>\nreturn record"

    def computing_map(self):
        def effect():
            return self.choice(EMITS).format("<value>")

        last = self.choice([effect(), "emit(this._id, <value>)", "emit(this._id, <value>)"])
        if self.random() < 0.05:
            last = self.choice(["return <value>", "return ((n, <value>) for n in <ints>)"])
        source = self.function("map(this)", FIELDS, last, effect)
        return source + self.choice(["reduce = lambda key, values: values\n"] * 4 + [""])
