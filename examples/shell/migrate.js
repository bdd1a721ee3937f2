// Give every order its total, in one bulk write, and stop with status 2 if any is left without.
load("examples/shell/orders.js");

var bulk = db.getCollection("orders").initializeUnorderedBulkOp();
db.orders.find({ total: { $exists: false } }).forEach(function (order) {
  var total = order.items.reduce(function (sum, item) { return sum + item.qty * item.price; }, 0);
  bulk.find({ _id: order._id }).updateOne({ $set: { total: total } });
});
print("changed", bulk.execute().nModified);
if (db.orders.find({ total: null }).count() > 0) quit(2);
printjson(db.orders.find({}, { total: 1 }).sort({ total: -1 }).skip(1).next());
