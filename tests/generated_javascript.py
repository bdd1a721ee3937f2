"""Seeded JavaScript jobs, and awkward documents for them."""

import random
from datetime import datetime

from bson import Decimal128, Int64, ObjectId

NUMBERS = [0, 1, 2, 3, -1, -7, 10, 0.5, 2.5, -2.5, 0.1, 1.005, 3.0, -0.0, 0.125, 99.99, 2**31 - 1]
ODD_NUMBERS = [1e21, 1e-7, 2.0**53, 2.0**53 - 1, 1e308, 5e-324, 0.49999999999999994, 1e15 + 0.5]
TEXTS = ["", "a", "b", "A b  c", "a,b,a", " x\t", "12", "7", "007", "1.50", "-3", "Tea", "length"]
ODD_TEXTS = [
    "é",
    "Straße",
    "\U0001f600b",
    "\uffee",
    "ΑΣ",
    "\ufeffa\x1c",
    "constructor",
    "__proto__",
]
DATES = [datetime(2020, 2, 29, 23, 59, 58, 7000), datetime(1969, 12, 28), datetime(5, 1, 1, 1)]
ODDITIES = [
    *(None, True, False, Int64(0), Int64(5), Int64(2**53 + 1), float("nan"), float("inf")),
    *(ObjectId(b"twelve bytes"), Decimal128("1.5"), b"bytes", [], {}, [None, [1.0]]),
    *({"b": 1, "10": 2.0, "9": 3, "01": 4}, {"length": 1, "hasOwnProperty": 2}),
    *ODD_NUMBERS,
    *ODD_TEXTS,
    *NUMBERS[:3],
    *TEXTS[:7],
    DATES[0],
]
SCOPE = {"LIMIT": 2.0, "TABLE": {"a": 1.5, "b": (1, 2), 7: Int64(3)}}

# A capital in angle brackets stands for a number, text, boolean, date, list, object, any value or
# statement. The forms in the first list of a pair have no such parts. A # stands for the depth, so
# that a loop does not reset the counter of the one around it.
FORMS = {
    "N": (
        ["d.n", "d.m", "d.o.n", "d['m']", "x", "x", "0", "1", "2", "0.1", "1e3", "LIMIT", "(-3)"],
        """<N> + <N> ; <N> - <N> ; <N> * <N> ; <N> / <N> ; <N> % <N> ; (<N>) ; (- <N>) ; (+ <A>)
        (<N>) ** 2 ; Math.pow(<N>, <N>) ; Math.floor(<N>) ; Math.ceil(<N>) ; Math.round(<N>)
        Math.trunc(<N>) ; Math.abs(<N>) ; Math.sqrt(<N>) ; Math.log(<N>) ; Math.log10(<N>)
        Math.exp(<N>) ; Math.min(<N>, <N>) ; Math.max(<N>, <N>, <N>) ; Math.max(...<L>)
        Math.min.apply(null, <L>) ; Array.sum(<L>) ; Array.avg(<L>) ; <L>.length ; (<T>).length
        <L>[0] ; <L>[2] ; <L>.indexOf(<A>) ; (<T>).indexOf(<T>) ; (x++) ; (--x) ; (x += <N>)
        <D>.getFullYear() ; <D>.getMonth() ; <D>.getUTCDate() ; <D>.getDay() ; <D>.getHours()
        <D>.getMinutes() ; <D>.getSeconds() ; <D>.getMilliseconds() ; <D>.getTime() ; (<D> - <D>)
        (<B> ? <N> : <N>) ; (<A> || 0) ; (<A> ?? <N>) ; Number(<A>) ; twice(<N>) ; parseInt(d.k)
        parseFloat(d.k) ; <L>.reduce((p, q) => p + q) ; <L>.reduce((p, q, at) => p * at - q, <N>)
        <L>.find(e => e > <N>) ; (<N>, <N>) ; (<A> ?? <A> < <N> ? <N> : <N>)""",
    ),
    "T": (
        ["d.s", "d.t", "d.k", "d.o.s", "s", "'a'", '" "', "'1'", r"'\u00e9\n\''"],
        """<T> + <T> ; <T> + <A> ; `<${<A>}|${<T>}` ; (<T>).toLowerCase() ; (<T>).toUpperCase()
        (<T>).trim() ; (<T>).slice(<I>) ; (<T>).slice(<I>, <I>) ; (<T>).substring(<I>, <I>)
        (<T>).substr(<I>, <I>) ; (<T>).substr(<I>) ; (<T>).charAt(0) ; (<T>)[<I>] ; String(<A>)
        (<T>).padStart(<I> % 9, '0') ; (typeof (<A>)) ; (<N>).toFixed(2) ; (<N>).toFixed()
        (<N>).toString() ; <L>.join() ; <L>.join(<T>) ; <D>.toISOString() ; (<B> ? <T> : <T>)""",
    ),
    "I": (["0", "1", "2", "5", "-1", "-2", "-9"], "d.n ; <L>.length"),
    "B": (
        ["true", "d.missing", "d.any", "d.n", "d.s"],
        """<N> < <N> ; <N> >= <N> ; <T> <= <T> ; <A> > <A> ; <A> === <A> ; <A> !== <A>
        <A> == <A> ; <A> != <A> ; <A> == null ; !<A> ; <B> && <B> ; <B> || <B> ; (<B>)
        (<T>).startsWith(<T>) ; (<T>).endsWith(<T>) ; (<T>).includes(<T>) ; <L>.includes(<A>)
        <T> in <O> ; <O>.hasOwnProperty(<T>) ; Array.isArray(<A>) ; isNaN(<A>) ; Boolean(<A>)
        <L>.some(e => e > <N>) ; <L>.every(function (e) { return e }) ; typeof d.any == <T>""",
    ),
    "D": (["d.when"], "d.when ; d.when ; new Date(<D>.getFullYear(), <I> + 2, 1)"),
    "L": (
        ["d.list", "d.list", "a", "d.words"],
        """[<N>, <N>] ; [<A>, <A>, <A>] ; (<T>).split(' ') ; (<T>).split(<T>) ; <L>.slice(<I>, <I>)
        <L>.map(e => e + <N>) ; <L>.filter((e, at) => at || <B>) ; Object.keys(<O>)
        Object.values(<O>) ; d.list.slice().sort((p, q) => q - p) ; d.words.slice().sort()
        d.items.map(({n, s}) => n + s) ; [<N>, 2].sort(function (p, q) { return p - q; })""",
    ),
    "O": (["d.o", "o", "d.items[0]"], "({a: <A>, n: <N>}) ; ({s, 10: <N>, '2': <A>, x})"),
    "A": (
        ["d.any", "d.any", "d.missing", "null", "undefined", "d.any?.b", "u", "NaN"],
        "<N> ; <N> ; <N> ; <T> ; <T> ; (<B>) ; (<B>) ; <L> ; <O> ; <D> ; <O>[<T>] ; <L>[<I>]",
    ),
    "S": (
        ["x++;", "x = x * 2\n", "a.push(x);", "o.n += 1;", "/* nothing */;", "var u = x;"],
        """<E> ; <E> ; <E> ; x = <N>; ; s += <A>; ; x -= <N>; ; a.push(<A>); ; a[<I> % 4] = <N>;
        o[<T>] = <A>; ; o[d.k] = (o[d.k] || 0) + <N>; ; o.n++; ; a[0] *= <N>; ; u = <A>;
        if (<B>) <S> ; if (<B>) { <S> } else { <S> <S> } ; { let x = 4; <S> } ; if (<B>) return x;
        for (var i# = 0; i# < d.list.length; i#++) { x += d.list[i#]; if (<B>) continue; <S> }
        for (let j = 3; j--;) { <S> if (<B>) break; } ; for (g# = 0; g# < 2; ++g#) { x += g#; <S> }
        for (const e of <L>.slice()) { u = e; <S> } ; for (var name in <O>) { s += name; <S> }
        for (at in d.list) { s += at + d.list[at]; } ; { h = {n: <N>}; h.n += x; u = h; }
        <L>.forEach(function (e, at) { if (<B>) return; u = e; x += at; <S> });
        d.items.forEach(item => { x += item.n; <S> }); ; { let w = 0; while (w++ < 2) <S> }
        { const [p, q] = <L>, f = z => z + p; u = f(q); }
        switch (<A>) { case 1: case 'a': <S> case <N>: <S> break; default: <S> }""",
    ),
}
START = "var x = 1, s = '', a = [1], o = {n: 0}, u; function twice(z) { return z + z; }"


class Jobs(random.Random):
    def document(self, number):
        def usually(choices):
            return self.choice(ODDITIES if self.random() < 0.04 else choices)

        def part():
            return {"n": usually(NUMBERS), "s": usually(TEXTS)}

        fields = part() | {
            "m": usually([*NUMBERS, self.uniform(-1e3, 1e3), round(self.uniform(-9, 9), 3)]),
            "t": usually(TEXTS + ODD_TEXTS[:2]),
            "k": usually(TEXTS[6:11]),
            "o": usually([part()]),
            "any": self.choice(ODDITIES),
            "when": usually(DATES),
            "list": usually([[usually(NUMBERS) for _ in range(self.randint(1, 4))]]),
            "words": [usually(TEXTS) for _ in range(self.randint(0, 3))],
            "items": [part() for _ in range(self.randint(1, 3))],
        }
        return {"_id": number} | {k: v for k, v in fields.items() if self.random() > 0.01}

    def text(self, form, depth, effect=""):
        before, mark, after = form.partition("<")
        while mark and not (after[1:2] == ">" and after[0].isupper()):
            more, mark, after = after.partition("<")
            before += "<" + more
        if not mark:
            return before
        if after[0] == "E":
            part = self.text(effect, depth)
        else:
            leaves, others = FORMS[after[0]]
            forms = [x.strip() for line in others.splitlines() for x in line.split(" ; ")]
            is_leaf = depth <= 0 or self.random() < 0.2
            chosen = self.choice(leaves if is_leaf else forms).replace("#", str(depth))
            part = self.text(chosen, depth - 1, effect)
        return before + part + self.text(after[2:], depth, effect)

    def map(self):
        emit = self.choice(
            ["emit(d._id, <A>);", "emit(<A>, <N>);", "emit(<T>, [<A>, x, s, a, o]);"]
        )
        body = self.text(f"<S> <S> {emit}", self.randint(1, 3), emit)
        if "function (e" in body or self.random() < 0.3:
            return f"function () {{ var d = this; {START}\n{body} }}"
        body = body.replace("d.", "this.").replace("d[", "this[")
        return f"function () {{ {START}\n{body} }}"

    def reducer(self, document):
        body = self.text(
            "<S> <S> return [key, <A>, x, s, a, o, u];", self.randint(1, 3), "u = <A>;"
        )
        return f"function (key, given) {{ var d = {document}; {START}\n{body} }}"

    def job(self):
        whole = "function () { emit(this._id % 3 ? this._id : this.any, this) }"
        total = "(key, values) => Array.sum(values)"
        return self.choice(
            [
                {"map": self.map(), "reduce": None},
                {"map": self.map(), "reduce": "(key, values) => values"},
                {"map": self.map(), "reduce": total, "combine": total},
                {"map": whole, "reduce": self.reducer("given[0]")},
                {"map": whole, "reduce": "(k, v) => v[0]", "finalize": self.reducer("given")},
            ]
        )
