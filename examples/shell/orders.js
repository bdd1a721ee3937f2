// Five orders, which the other scripts load.
db.orders.drop();
db.orders.insert([
  { _id: 1, customer: "ada", at: ISODate("2020-03-01"), status: "A", items: [{ sku: "fig", qty: 2, price: 1.5 }] },
  { _id: 2, customer: "bo", at: ISODate("2020-03-08"), status: "A", items: [{ sku: "tea", qty: 1, price: 4 }] },
  { _id: 3, customer: "ada", at: ISODate("2020-04-02"), status: "B", items: [{ sku: "fig", qty: 5, price: 1.5 }] },
  { _id: 4, customer: "cy", at: ISODate("2020-04-20"), status: "A", items: [{ sku: "jam", qty: 2, price: 3 }, { sku: "tea", qty: 2, price: 4 }] },
  { _id: 5, customer: "bo", at: ISODate("2020-05-05"), status: "A", items: [{ sku: "fig", qty: 1, price: 1.5 }] },
]);
