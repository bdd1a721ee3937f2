// What a MongoDB server gives the functions of a job: BSON's types, helpers, and dates in UTC.
(function () {
  const global = globalThis;

  // The types may be called with or without `new`.
  function type(name, initialise, methods) {
    const make = function (...given) {
      const made = Object.create(make.prototype);
      initialise.apply(made, given);
      return made;
    };
    for (const [key, value] of Object.entries({ tojson() { return this.toString(); }, ...methods })) {
      Object.defineProperty(make.prototype, key, { value, writable: true });
    }
    hidden(make.prototype, Symbol.toStringTag, name);
    global[name] = Object.defineProperty(make, "name", { value: name });
  }

  const hidden = (owner, name, value) => Object.defineProperty(owner, name, { value, writable: true });
  const randomHex = (digits) => Math.floor(Math.random() * 16 ** digits).toString(16).padStart(digits, "0");
  const bytesOfHex = (hex) => btoa(hex.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16))));

  type("ObjectId", function (hex) {
    hex ??= Math.floor(Date.now() / 1000).toString(16) + randomHex(8) + randomHex(8);
    hidden(this, "str", String(hex.valueOf()).toLowerCase());
    if (!/^[0-9a-f]{24}$/.test(this.str)) throw new Error(`an ObjectId has 24 hex digits, not ${hex}`);
  }, {
    isObjectId: true,
    valueOf() { return this.str; },
    toString() { return `ObjectId("${this.str}")`; },
    toJSON() { return { $oid: this.str }; },
    equals(other) { return this.str === other.str; },
    getTimestamp() { return new Date(parseInt(this.str.slice(0, 8), 16) * 1000); },
  });

  ObjectId.fromDate = (date) => ObjectId(Math.floor(date / 1000).toString(16).padStart(8, "0").padEnd(24, "0"));

  type("NumberLong", function (number = 0) {
    const exact = BigInt(number instanceof NumberLong ? number.exact : typeof number === "string" ? number : Math.trunc(number));
    if (BigInt.asIntN(64, exact) !== exact) throw new RangeError(`${number} does not fit a NumberLong`);
    hidden(this, "exact", exact);
    hidden(this, "floatApprox", Number(exact));
    hidden(this, "exactValueString", String(exact));
    hidden(this, "top", Number(BigInt.asUintN(32, exact >> 32n)));
    hidden(this, "bottom", Number(BigInt.asUintN(32, exact)));
  }, {
    valueOf() { return this.floatApprox; },
    toNumber() { return this.floatApprox; },
    toJSON() { return { $numberLong: String(this.exact) }; },
    compare(other) { return (this.exact > other.exact) - (this.exact < other.exact); },
    toString() {
      return Math.abs(this.floatApprox) < 2 ** 31 ? `NumberLong(${this.exact})` : `NumberLong("${this.exact}")`;
    },
  });

  type("NumberInt", function (number = 0) { hidden(this, "number", number | 0); }, {
    valueOf() { return this.number; },
    toNumber() { return this.number; },
    toJSON() { return this.number; },
    toString() { return `NumberInt(${this.number})`; },
  });

  type("NumberDecimal", function (number = 0) {
    if (typeof number === "number" && number) number = number.toPrecision(15);
    hidden(this, "text", number.text ?? String(number.exact ?? number.valueOf()));
    if (!/^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|s?nan)$/i.test(this.text)) {
      throw new Error(`${this.text} is no decimal number`);
    }
  }, {
    equals(other) { return compared(this, other) === 0; },
    toJSON() { return { $numberDecimal: this.text }; },
    toString() { return `NumberDecimal("${this.text}")`; },
  });

  type("BinData", function (subtype, base64) {
    if (subtype !== (subtype & 255)) throw new RangeError("a BinData's subtype is from 0 to 255");
    hidden(this, "bytes", atob(base64));
    hidden(this, "type", subtype);
    hidden(this, "len", this.bytes.length);
  }, {
    base64() { return btoa(this.bytes); },
    hex() { return [...this.bytes].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(""); },
    toJSON() { return { $binary: this.base64(), $type: this.type.toString(16).padStart(2, "0") }; },
    subtype() { return this.type; },
    length() { return this.len; },
    toString() {
      if (this.type !== 4) return `BinData(${this.type},"${this.base64()}")`;
      return `UUID("${this.hex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")}")`;
    },
  });
  global.HexData = function (subtype, hex) { return BinData(subtype, bytesOfHex(hex)); };
  global.MD5 = function (hex) { return HexData(5, hex); };
  global.UUID = function (text = `${randomHex(12)}4${randomHex(3)}8${randomHex(7)}${randomHex(8)}`) {
    return HexData(4, text.replaceAll("-", ""));
  };

  type("DBRef", function ($ref, $id, $db) { Object.assign(this, { $ref, $id }, $db && { $db }); }, {
    getRef() { return this.$ref; },
    getCollection() { return this.$ref; },
    getId() { return this.$id; },
    getDb() { return this.$db; },
    toString() { return `DBRef(${[this.$ref, this.$id, ...(this.$db ? [this.$db] : [])].map((part) => tojson(part)).join(", ")})`; },
  });

  type("Timestamp", function (t = 0, i = 0) { Object.assign(this, { t: t >>> 0, i: i >>> 0 }); }, {
    getTime() { return this.t; },
    getInc() { return this.i; },
    toJSON() { return { $timestamp: { t: this.t, i: this.i } }; },
    toString() { return `Timestamp(${this.t}, ${this.i})`; },
  });

  for (const name of ["MinKey", "MaxKey"]) {
    global[name] = function () { return global[name]; };
    const field = `$m${name.slice(1)}`;
    hidden(global[name], "tojson", () => `{ "${field}" : 1 }`);
    hidden(global[name], "toJSON", () => ({ [field]: 1 }));
    hidden(global[name], "toString", () => `[object ${name}]`);
    hidden(global[name], Symbol.toStringTag, name);
  }

  const LocalDate = Date, dates = Date.prototype;
  for (const name of Object.getOwnPropertyNames(dates)) {
    if (name.slice(3, 6) === "UTC") dates[name.replace("UTC", "")] = dates[name];
  }
  const inWords = (pattern) => function () {
    return this.toUTCString().replace(/(\w+), (\d+) (\w+) (\S+) (\S+) GMT/, pattern);
  };
  dates.toString = inWords("$1 $3 $2 $4 $5 GMT+0000 (UTC)");
  dates.toDateString = inWords("$1 $3 $2 $4");
  dates.toTimeString = inWords("$5 GMT+0000 (UTC)");
  const inLocale = (spell) => function () { return Number.isNaN(this.getTime()) ? "InvalidDate" : spell.call(this); };
  dates.toLocaleTimeString = inLocale(inWords("$5"));
  dates.toLocaleString = inLocale(function () { return inWords("$1 $3 $2 $5 $4").call(this).replace(/(?<=^.{8})0/, " "); });
  dates.toLocaleDateString = inLocale(function () { return this.toISOString().replace(/(.+)-(..)-(..)T.*/, "$2/$3/$1"); });
  dates.getTimezoneOffset = function () { return Number.isNaN(this.getTime()) ? NaN : 0; };
  dates.getYear = function () { return this.getUTCFullYear() - 1900; };
  hidden(dates, "tojson", function () {
    return `ISODate("${this.toJSON()?.replace(".000", "") ?? "0NaN-NaN-NaNTNaN:NaN:NaNZ"}")`;
  });

  function parseInUTC(text) {
    text = String(text).trim();
    const hasZone = /^\d{4}(-\d\d){0,2}$|\dZ$|\b(UTC?|GMT|[ECMP][SD]T)\b|:\d\d(\.\d+)? ?[-+]\d/i.test(text);
    return LocalDate.parse(hasZone ? text : text + (/\dT\d/.test(text) ? "Z" : " GMT"));
  }
  global.Date = dates.constructor = function Date(...given) {
    if (!new.target) return new LocalDate().toString();
    if (given.length > 1) return new LocalDate(LocalDate.UTC(...given));
    return typeof given[0] === "string" ? new LocalDate(parseInUTC(given[0])) : new LocalDate(...given);
  };
  Object.assign(Date, { prototype: dates, now: LocalDate.now, UTC: LocalDate.UTC, parse: parseInUTC });

  global.ISODate = function (text) {
    if (text === undefined) return new Date();
    const parts = /^(\d{4})-?(\d\d)-?(\d\d)(?:[T ](\d\d)(?::?(\d\d)(?::?(\d\d(?:\.\d+)?))?)?(?:Z|([-+]\d\d):?(\d\d)?)?)?$/.exec(text);
    if (!parts) throw new Error(`invalid ISO date: ${text}`);
    const [year, month, day, hour, minute, second, zone, zoneMinutes] = parts.slice(1).map((part) => +(part ?? 0));
    const ahead = zone * 60 + zoneMinutes * (parts[7]?.[0] === "-" ? -1 : 1);
    return new Date(Date.UTC(year, month - 1, day, hour, minute - ahead) + Math.round(second * 1000));
  };

  Object.assign(Array, {
    sum(values) {
      if (!values.length) return null;
      let sum = values[0];
      for (let at = 1, end = values.length; at < end; at++) sum += values[at];
      return sum;
    },
    avg: (values) => (values.length ? Array.sum(values) / values.length : null),
    stdDev(values) {
      const mean = Array.avg(values);
      return Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / values.length);
    },
    shuffle(values) {
      for (let at = values.length - 1; at > 0; at--) {
        const other = Math.floor(Math.random() * (at + 1));
        [values[at], values[other]] = [values[other], values[at]];
      }
      return values;
    },
    contains: (values, wanted) => values.some((value) => value == wanted),
    unique: (values) => values.filter((value, at) => values.findIndex((other) => other == value || Object.is(other, value)) === at),
  });

  // Old jobs compare with `a > b`, which never says "before". A server's merge sort forgives that.
  const { sort } = Array.prototype;
  Array.prototype.sort = function (compare) {
    return sort.call(this, compare && ((a, b) => +compare(a, b) || -(compare(b, a) > 0)));
  };

  // QuickJS passes at most 65,534 arguments, so these functions take a longer list in pieces.
  const { apply } = Reflect, { push, concat, unshift, slice } = Array.prototype, PIECE = 32768;
  function inPieces(call, join) {
    hidden(call, "apply", (self, given) => {
      if (!(given?.length > PIECE)) return apply(call, self, given ?? []);
      const pieces = [];
      for (let at = 0; at < given.length; at += PIECE) pieces.push(slice.call(given, at, at + PIECE));
      return join(pieces, (piece, target = self) => apply(call, target, piece), self);
    });
  }
  for (const call of [Math.max, Math.min, Math.hypot]) inPieces(call, (pieces, on) => on(pieces.map((piece) => on(piece))));
  for (const call of [String.fromCharCode, String.fromCodePoint]) inPieces(call, (pieces, on) => pieces.map((piece) => on(piece)).join(""));
  inPieces(push, (pieces, on) => pieces.map((piece) => on(piece)).pop());
  inPieces(unshift, (pieces, on) => pieces.reverse().map((piece) => on(piece)).pop());
  inPieces(concat, (pieces, on, self) => pieces.reduce((whole, piece) => on(piece, whole), self));

  const { trimStart, trimEnd } = String.prototype;
  hidden(String.prototype, "ltrim", trimStart);
  hidden(String.prototype, "rtrim", trimEnd);
  hidden(String.prototype, "pad", function (width, isRight, filler = " ") {
    return isRight ? this.padEnd(width, filler) : this.padStart(width, filler);
  });
  hidden(Number.prototype, "toPercentStr", function () { return `${(this * 100).toFixed(2)}%`; });
  hidden(Number.prototype, "zeroPad", function (width) { return String(this).padStart(width, "0"); });

  Object.keySet = Object.keys;
  Object.extend = function (target, source, isDeep) {
    for (const [name, value] of Object.entries(source ?? {})) {
      const isCopied = isDeep && (Array.isArray(value) || value?.constructor === Object);
      const own = isCopied ? Object.extend(Array.isArray(value) ? [] : {}, value, true) : value;
      Object.defineProperty(target, name, { value: own, writable: true, enumerable: true, configurable: true });
    }
    return target;
  };
  Object.merge = (first, second, isDeep) => Object.extend(Object.extend({}, first, isDeep), second, isDeep);
  Object.deepMerge = (...objects) => objects.reduce((merged, object) => {
    const both = Object.entries(object).filter(([name, value]) => [value, merged[name]].every((each) => each?.constructor === Object));
    const inner = both.map(([name, value]) => [name, Object.deepMerge(merged[name], value)]);
    return { ...merged, ...object, ...Object.fromEntries(inner) };
  }, {});
  global.isNumber = (value) => typeof value === "number";
  global.isString = (value) => typeof value === "string";
  global.isObject = (value) => typeof value === "object";
  global.doassert = (message) => { throw new Error(message); };
  global.assert = (holds, message) => { if (!holds) doassert(`assert failed : ${message ?? ""}`); };
  const isSame = (a, b) => a == b || tojson(a) === tojson(b);
  for (const [name, holds] of Object.entries({
    eq: isSame, neq: (a, b) => !isSame(a, b), lt: (a, b) => a < b, lte: (a, b) => a <= b, gt: (a, b) => a > b, gte: (a, b) => a >= b,
  })) {
    assert[name] = (a, b, message) => {
      if (!holds(a, b)) doassert(`assert.${name} failed for ${tojson(a)} and ${tojson(b)} : ${message ?? ""}`);
    };
  }

  function spelt(value, indent) {
    if (typeof value === "string") return JSON.stringify(value);
    if (typeof value?.tojson === "function") return value.tojson();
    if (typeof value !== "object" || value === null || value instanceof RegExp) return String(value);
    const isArray = Array.isArray(value), inner = indent + "\t";
    const lines = Object.entries(value).map(
      ([name, each]) => `\n${inner}${isArray ? "" : `"${name}" : `}${spelt(each, inner)}`
    );
    const [open, close] = isArray ? "[]" : "{}";
    return lines.length ? `${open}${lines}\n${indent}${close}` : `${open} ${close}`;
  }
  global.tojsononeline = (value) => spelt(value, "").replace(/[\t\n]+/g, " ");
  global.tojson = (value) => (spelt(value, "").length < 80 ? tojsononeline(value) : spelt(value, ""));
  global.tojsonObject = Array.tojson = tojson;
  global.printjson = (value) => print(tojson(value));
  global.printjsononeline = (value) => print(tojsononeline(value));

  // A context with a time limit cannot call Python, so what follows knows BSON and MD5 by itself.
  const utf8 = (text) => unescape(encodeURIComponent(text.toWellFormed()));
  const sign = (a, b) => (a > b) - (a < b);
  const byBytes = (a, b) => sign(utf8(String(a)), utf8(String(b)));
  const textSize = (text) => utf8(String(text)).length + 5;
  const approximate = (number) => Number(number.text?.replace(/inf(inity)?/i, "Infinity") ?? number);
  function byNumber(a, b) {
    const [x, y] = [a, b].map((number) => number.exact ?? approximate(number));
    return sign(x === x, y === y) || sign(x, y); // NaN is the least.
  }
  function byFields(a, b, entries = Object.entries) {
    const ours = entries(a), theirs = entries(b);
    for (let at = 0; at < ours.length && at < theirs.length; at++) {
      const [name, value] = ours[at], [otherName, other] = theirs[at];
      const order = sign(kindOf(value).rank, kindOf(other).rank) || byBytes(name, otherName) || compared(value, other, entries);
      if (order) return order;
    }
    return sign(ours.length, theirs.length);
  }
  // The bridge notes under this symbol how many of a stored object's numbers take 4 bytes, and not 8.
  const NARROW = Symbol.for("int32s");
  const sizeOfFields = (object) => Object.entries(object).reduce(
    (size, [name, value]) => size + utf8(name).length + 2 + kindOf(value).size(value), 5 - 4 * (object[NARROW] ?? 0)
  );
  const kind = (rank, size, compare = () => 0) => ({ rank, size: typeof size === "number" ? () => size : size, compare });
  const KINDS = {
    MinKey: kind(0, 0),
    Undefined: kind(1, 0),
    Null: kind(1, 0),
    Number: kind(2, 8, byNumber),
    NumberInt: kind(2, 4, byNumber),
    NumberLong: kind(2, 8, byNumber),
    NumberDecimal: kind(2, 16, byNumber),
    String: kind(3, textSize, byBytes),
    Object: kind(4, sizeOfFields, byFields),
    Array: kind(5, sizeOfFields, byFields),
    BinData: kind(6, (data) => data.len + 5, (a, b) => sign(a.len, b.len) || sign(a.type, b.type) || sign(a.bytes, b.bytes)),
    ObjectId: kind(7, 12, sign),
    Boolean: kind(8, 1, sign),
    Date: kind(9, 8, sign),
    Timestamp: kind(10, 8, byFields),
    RegExp: kind(11, (regex) => utf8(regex.source + regex.flags).length + 2, (a, b) => byBytes(a.source, b.source) || sign(a.flags, b.flags)),
    Function: kind(12, textSize, byBytes),
    MaxKey: kind(13, 0),
  };
  const kindOf = (value) => KINDS[Object.prototype.toString.call(value).slice(8, -1)] ?? KINDS.Object;
  const compared = (a, b, entries) => sign(kindOf(a).rank, kindOf(b).rank) || kindOf(a).compare(a, b, entries);

  Object.bsonsize = (object) => {
    if (typeof object !== "object") throw new Error("argument to bsonsize has to be an object");
    return object === null ? 0 : sizeOfFields(object);
  };
  global.bsonWoCompare = (a, b) => compared(a, b);
  global.bsonUnorderedFieldsCompare = (a, b) => compared(a, b, (object) => Object.entries(object).sort(([x], [y]) => byBytes(x, y)));
  global.bsonBinaryEqual = (a, b) => compared(a, b) === 0 && tojson(a) === tojson(b);
  global.bsonObjToArray = Object.values;

  // MD5, as RFC 1321 defines it.
  const SHIFTS = [7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21];
  const SINES = Array.from({ length: 64 }, (_, step) => Math.abs(Math.sin(step + 1)) * 2 ** 32 | 0);
  global.hex_md5 = (text) => {
    if (typeof text !== "string") throw new Error("hex_md5 takes a single string argument -- hex_md5(string)");
    const bytes = `${utf8(text)}\x80`, words = new Int32Array(((bytes.length + 7 >> 6) + 1) * 16);
    for (let at = 0; at < bytes.length; at++) words[at >> 2] |= bytes.charCodeAt(at) << at % 4 * 8;
    words.set([(bytes.length - 1) * 8, (bytes.length - 1) / 2 ** 29], words.length - 2);
    let digest = [0x67452301, 0xefcdab89 | 0, 0x98badcfe | 0, 0x10325476];
    for (let block = 0; block < words.length; block += 16) {
      let [a, b, c, d] = digest;
      for (let step = 0; step < 64; step++) {
        const round = step >> 4, shift = SHIFTS[round * 4 + step % 4];
        const mixed = round === 0 ? b & c | ~b & d : round === 1 ? d & b | ~d & c : round === 2 ? b ^ c ^ d : c ^ (b | ~d);
        const word = round === 0 ? step : round === 1 ? 5 * step + 1 : round === 2 ? 3 * step + 5 : 7 * step;
        const sum = a + mixed + SINES[step] + words[block + word % 16] | 0;
        a = d, d = c, c = b, b = b + (sum << shift | sum >>> 32 - shift) | 0;
      }
      digest = [a, b, c, d].map((part, at) => digest[at] + part | 0);
    }
    return digest.flatMap((word) => [0, 8, 16, 24].map((bit) => (word >>> bit & 255).toString(16).padStart(2, "0"))).join("");
  };

  // RegExp.$1 and the like slow every match, so only a job that names them gets them.
  return function rememberMatches() {
    const { exec } = RegExp.prototype;
    RegExp.prototype.exec = function (text) {
      const match = exec.call(this, text);
      for (let group = 1; match && group <= 9; group++) RegExp[`$${group}`] = match[group] ?? "";
      if (match) RegExp.lastMatch = match[0];
      return match;
    };
  };
})();
