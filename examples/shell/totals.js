// A job as tutorials write it: store the results, then print them.
load("examples/shell/orders.js");

var map = function () {
  for (var at = 0; at < this.items.length; at++) emit(this.items[at].sku, { orders: 1, qty: this.items[at].qty });
};
var reduce = function (sku, values) {
  var total = { orders: 0, qty: 0 };
  values.forEach(function (value) { total.orders += value.orders; total.qty += value.qty; });
  return total;
};
var finalize = function (sku, total) { total.mean = total.qty / total.orders; return total; };

var job = db.orders.mapReduce(map, reduce, { out: "totals", query: { status: "A" }, finalize: finalize });
db[job.result].find().sort({ "value.qty": -1, _id: 1 }).limit(2).pretty().forEach(printjson);
job.drop();
show collections
