"""Jobs over the orders in JavaScript, as different people wrote them for a server."""

from benchmarks.jobs import Job

STYLED_SCRIPTS = {
    "An indexed `for`, an accumulator, `finalize`": Job(
        """function () {
            for (var idx = 0; idx < this.items.length; idx++) {
                var item = this.items[idx];
                emit(item.sku, {units: item.qty, revenue: item.qty * item.price});
            }
        }""",
        """function (sku, values) {
            result = {units: 0, revenue: 0};
            for (i = 0; i < values.length; i++) {
                result.units += values[i].units;
                result.revenue += values[i].revenue;
            }
            return result;
        }""",
        finalize="function (sku, sold) { sold.each = sold.revenue / sold.units; return sold; }",
    ),
    "`forEach`, `values.length`": Job(
        "function () { this.tags.forEach(function (tag) { emit(tag.toUpperCase(), 1); }); }",
        "function (tag, values) { return values.length; }",
    ),
    "Date parts in an object key, `reduce`": Job(
        """function () {
            const day = this.ord_date;
            const key = {year: day.getFullYear(), month: day.getMonth() + 1, status: this.status};
            emit(key, this.price);
        }""",
        "(key, prices) => prices.reduce((sum, price) => sum + price, 0)",
    ),
    "Ternaries, a template, `Array.avg`": Job(
        """function () {
            if (this.status !== "A" && this.status !== "B") return;
            let band = this.price < 100 ? "low" : this.price < 500 ? "middle" : "high";
            emit(`${this.ship.country}/${band}`, this.price);
        }""",
        "function (key, prices) { return Math.round(Array.avg(prices) * 100) / 100; }",
    ),
    "A `scope` table, `Math.max`": Job(
        """function () {
            var rate = rates[this.ship.country] || 1;
            emit(this.ship.city, {orders: 1, dearest: this.price * rate});
        }""",
        """function (city, values) {
            var all = {orders: 0, dearest: 0};
            values.forEach(value => {
                all.orders += value.orders;
                all.dearest = Math.max(all.dearest, value.dearest);
            });
            return all;
        }""",
        scope={"rates": {f"k{number}": 1 + number / 100 for number in range(50)}},
    ),
}
