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
    global[name] = Object.defineProperty(make, "name", { value: name });
  }

  const hidden = (owner, name, value) => Object.defineProperty(owner, name, { value, writable: true });
  const randomHex = (digits) => Math.floor(Math.random() * 16 ** digits).toString(16).padStart(digits, "0");
  const bytesOfHex = (hex) => btoa(hex.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16))));

  type("ObjectId", function (hex) {
    hex ??= Math.floor(Date.now() / 1000).toString(16) + randomHex(8) + randomHex(8);
    this.str = String(hex.valueOf()).toLowerCase();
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
    this.floatApprox = Number(exact);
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
    toJSON() { return { $numberDecimal: this.text }; },
    toString() { return `NumberDecimal("${this.text}")`; },
  });

  type("BinData", function (subtype, base64) {
    if (subtype !== (subtype & 255)) throw new RangeError("a BinData's subtype is from 0 to 255");
    hidden(this, "bytes", atob(base64));
    Object.assign(this, { type: subtype, len: this.bytes.length });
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
  global.UUID = function (text) { return HexData(4, text.replaceAll("-", "")); };

  type("Timestamp", function (t = 0, i = 0) { Object.assign(this, { t: t >>> 0, i: i >>> 0 }); }, {
    getTime() { return this.t; },
    getInc() { return this.i; },
    toString() { return `Timestamp(${this.t}, ${this.i})`; },
  });

  for (const name of ["MinKey", "MaxKey"]) {
    global[name] = function () { return global[name]; };
    global[name].tojson = () => `{ "$${name[0].toLowerCase()}${name.slice(1)}" : 1 }`;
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
  dates.toLocaleTimeString = inWords("$5");
  dates.toLocaleString = function () { return inWords("$1 $3 $2 $5 $4").call(this).replace(/(?<=^.{8})0/, " "); };
  dates.toLocaleDateString = function () { return this.toISOString().replace(/(.+)-(..)-(..)T.*/, "$2/$3/$1"); };
  dates.getTimezoneOffset = () => 0;
  dates.getYear = function () { return this.getUTCFullYear() - 1900; };
  hidden(dates, "tojson", function () { return `ISODate("${this.toISOString().replace(".000", "")}")`; });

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
    contains: (values, wanted) => values.some((value) => value == wanted),
    unique: (values) => values.filter((value, at) => values.findIndex((other) => other == value || Object.is(other, value)) === at),
  });

  // Old jobs compare with `a > b`, which never says "before". A server's merge sort forgives that.
  const { sort } = Array.prototype;
  Array.prototype.sort = function (compare) {
    return sort.call(this, compare && ((a, b) => +compare(a, b) || -(compare(b, a) > 0)));
  };

  const { trimStart, trimEnd } = String.prototype;
  hidden(String.prototype, "ltrim", trimStart);
  hidden(String.prototype, "rtrim", trimEnd);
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
  global.isNumber = (value) => typeof value === "number";
  global.isString = (value) => typeof value === "string";
  global.isObject = (value) => typeof value === "object";
  global.assert = (holds, message) => { if (!holds) throw new Error(`assert failed : ${message ?? ""}`); };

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
  global.printjson = (value) => print(tojson(value));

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
