"""How often each product was ordered, and in what quantity. Run it with `docstore mapreduce`."""

from docstore import emit


def map(this):
    for item in this.items:
        emit(item.sku, item.qty)


def reduce(sku, quantities):
    return {"orders": len(quantities), "average": round(sum(quantities) / len(quantities), 2)}
