// Send a job's results to a second database, and mark the orders that they cover.
load("examples/shell/orders.js");
var name = db.getName() + "_archive";
var archive = db.getSisterDB(name);

db.orders.mapReduce(
  function () { emit(this.status, 1); },
  function (status, ones) { return Array.sum(ones); },
  { out: { replace: "statuses", db: name } });
printjson(archive.statuses.find().sort({ _id: 1 }).toArray());

print(db.orders.update({ status: "A" }, { $set: { archived: true } }, false, true).nModified, "marked");
print(db.orders.remove({ archived: true }).nRemoved, "removed,", db.orders.count(), "left");
print(new Mongo().getDB(name).getCollectionNames());
archive.dropDatabase();
