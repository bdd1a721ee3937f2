// In mongosh's style: a pipeline, and an error that is expected.
load(`${__dirname}/orders.js`);

const rows = db.orders.aggregate([
  { $unwind: "$items" },
  { $group: { _id: "$items.sku", qty: { $sum: "$items.qty" } } },
  { $sort: { qty: -1 } },
]);
for (const { _id, qty } of rows) console.log(`${_id}: ${qty}`);

try {
  db.orders.insertOne({ _id: 1 });
} catch (error) {
  console.log("refused with code", error.code);
}
const { modifiedCount } = db.orders.updateMany({ customer: "bo" }, { $set: { status: "C" } });
console.log(modifiedCount, db.orders.distinct("status").sort().join(""), db.orders.countDocuments({ status: "C" }));
