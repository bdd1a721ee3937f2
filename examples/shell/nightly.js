// Add each month's orders to running totals, and remember how far the last run came.
load("examples/shell/orders.js");
db.spent.drop();
db.runs.remove({});
db.orders.ensureIndex({ at: 1 });

function addOrdersBefore(end) {
  var run = db.runs.findOne({ _id: "spent" }) || { _id: "spent", since: new Date(0) };
  db.orders.mapReduce(
    function () { emit(this.customer, Array.sum(this.items.map(function (item) { return item.qty * item.price; }))); },
    function (customer, amounts) { return Array.sum(amounts); },
    { query: { at: { $gte: run.since, $lt: end } }, out: { reduce: "spent" } });
  run.since = end;
  db.runs.save(run);
}

addOrdersBefore(ISODate("2020-04-01"));
addOrdersBefore(ISODate("2020-06-01"));
var cursor = db.spent.find().sort({ _id: 1 });
while (cursor.hasNext()) {
  var row = cursor.next();
  print(row._id + "," + row.value.toFixed(2));
}
print("up to " + tojson(db.runs.findOne().since));
