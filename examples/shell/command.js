// The mapReduce command, with a function and a number in its scope.
load("examples/shell/orders.js");

var reply = db.runCommand({
  mapreduce: "orders",
  map: function () { emit(month(this.at), weight); },
  reduce: function (month, weights) { return Array.sum(weights); },
  scope: { weight: 10, month: function (date) { return date.toISOString().slice(0, 7); } },
  out: { inline: 1 },
});
if (!reply.ok) quit(1);
reply.results
  .sort(function (a, b) { return a._id < b._id ? -1 : 1; })
  .forEach(function (row) { print(row._id, row.value); });
