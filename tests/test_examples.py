"""Each example gives what pandas, NumPy or a plain loop gives."""

import math
import re
import runpy
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bson import json_util

from tests.support import as_dict

ROOT = Path(__file__).parent.parent
LINES = (ROOT / "fixtures" / "story.txt").read_text().splitlines()
WORDS = [line.lower().replace(",", "").replace(".", "").split() for line in LINES]


@pytest.fixture
def example(request, monkeypatch):
    """The globals of the script that the test is named after."""
    monkeypatch.chdir(ROOT)
    return runpy.run_path(f"examples/{request.node.name.removeprefix('test_')}.py")


def records(name):
    return list(map(json_util.loads, Path(f"fixtures/{name}.jsonl").read_text().splitlines()))


def table(name, *dates):
    return pd.read_csv(f"fixtures/{name}.csv", parse_dates=list(dates))


def by_pair(results):
    return {tuple(each["_id"]): each["value"] for each in results}


def test_every_example_is_listed_and_tested():
    names = {path.stem for path in (ROOT / "examples").glob("*.py")}
    assert names == set(re.findall(r"\[(\w+)\.py\]", (ROOT / "docs/examples.md").read_text()))
    assert {name for name in names if f"test_{name}" not in globals()} == {"quantities"}


def test_word_count(example):
    counts = Counter(sorted(word for line in WORDS for word in line))
    assert list(as_dict(example["results"]).items()) == counts.most_common()


def test_grep(example):
    wanted = [n for n, words in enumerate(WORDS, 1) if {"fog", "bell"} & set(words)]
    assert as_dict(example["results"]) == {n: LINES[n - 1] for n in wanted}


def test_orders_since(example):
    recent = [each for each in records("orders") if f"{each['ord_date']:%F}" >= "2020-03-01"]
    items = pd.DataFrame(item for each in recent for item in each["items"])
    expected = items.groupby("sku").qty.agg(count="count", qty="sum", average="mean")
    assert as_dict(example["results"]) == expected.to_dict("index")


def test_sales_by_country(example):
    assert as_dict(example["results"]) == table("sales").groupby("country").price.sum().to_dict()


def test_temperatures(example):
    days, response = table("weather", "day"), example["response"]
    readings = days.melt("day")
    years = readings.groupby(readings.day.dt.year).value.agg(
        lowest="min", highest="max", mean="mean"
    )
    assert as_dict(response["results"]) == {
        year: pytest.approx(row) for year, row in years.to_dict("index").items()
    }
    assert response["counters"] == {"hot days": sum(days.high > 25), "cold days": sum(days.low < 0)}


def test_delays(example):
    flights = table("flights", "day")
    expected = flights.groupby(flights.day.dt.day_of_week + 1).delay.mean().to_dict()
    assert example["table"].set_index("weekday").delay.to_dict() == pytest.approx(expected)


def test_ages(example):
    expected = table("passengers").groupby("sex").age.mean().to_dict()
    assert as_dict(example["results"]) == pytest.approx(expected)


def test_clean_log(example):
    rows = [
        line.replace('"', "").split()
        for line in Path("fixtures/access.log").read_text().splitlines()
    ]
    entries = [row for row in rows if row[2] == "GET"]
    assert example["response"]["counters"] == {"broken": len(rows) - len(entries)}
    assert [list(each["value"].values()) for each in example["response"]["results"]] == [
        [host, path, status] for host, _, _, path, status in entries if path != "/logo.png"
    ]


def test_deduplicate(example):
    keys = ["country", "product"]
    expected = table("sales", "date").drop_duplicates(keys).sort_values(keys)
    assert [each["value"] for each in example["results"]] == expected.to_dict("records")


def test_top_n(example):
    ranked = sorted([each["price"], each["_id"]] for each in records("orders"))
    assert example["result"]["value"] == ranked[:-4:-1]


def test_inverted_index(example):
    assert as_dict(example["results"]) == {
        word: [n for n, others in enumerate(WORDS, 1) if word in others]
        for line in WORDS
        for word in line
    }


def test_secondary_sort(example):
    orders = pd.DataFrame(records("orders")).sort_values("ord_date", kind="stable")
    assert as_dict(example["results"]) == orders.groupby("cust_id")["_id"].agg(list).to_dict()


def test_mutual_friends(example):
    friends = {each["_id"]: each["friends"] for each in records("friends")}
    assert by_pair(example["results"]) == {
        (a, b): [each for each in friends[a] if each in friends[b]]
        for a, b in combinations(friends, 2)
        if b in friends[a]
    }


def test_join(example):
    towns = {each["_id"]: each["town"] for each in records("customers")}
    spent = pd.DataFrame(records("orders")).query("status == 'A'").groupby("cust_id").price.sum()
    assert as_dict(example["results"]) == {
        name: {"town": towns.get(name), "spent": spent.get(name, 0)}
        for name in {*towns, *spent.index}
    }


def test_matrix_product(example):
    cells = pd.DataFrame(records("matrices")).groupby("matrix")
    a, b = (each.pivot(index="row", columns="column", values="entry").values for _, each in cells)
    assert by_pair(example["results"]) == dict(np.ndenumerate(a @ b))


def test_pagerank(example):
    links = {each["_id"]: each["links"] for each in records("links")}
    moves = np.array([[not out or page in out for out in links.values()] for page in links])
    exact = np.linalg.solve(np.eye(5) - 0.85 * moves / moves.sum(axis=0), [0.15 / 5] * 5)
    assert list(example["results"].values()) == pytest.approx(exact, abs=1e-5)


def test_k_means(example):
    points = pd.DataFrame(records("points")).values  # Drawn around three centres in turn.
    assert np.allclose(
        example["centres"], sorted(list(points[n::3].mean(axis=0)) for n in range(3))
    )


def test_naive_bayes(example):
    words = pd.DataFrame(records("messages")).assign(word=lambda each: each.text.str.split())
    counts = pd.crosstab(*words.explode("word")[["word", "label"]].values.T) + 1
    expected = (counts / counts.sum()).loc[["win", "tea"]].prod() * words.label.value_counts()
    for label in "spam", "ham":
        assert math.exp(example["log_odds"](label, "win tea")) == pytest.approx(expected[label])


def test_item_pairs(example):
    baskets = [{item["sku"] for item in each["items"]} for each in records("orders")]
    pairs = combinations(sorted(set.union(*baskets)), 2)
    counts = {pair: sum(set(pair) <= basket for basket in baskets) for pair in pairs}
    assert by_pair(example["results"]) == {pair: n for pair, n in counts.items() if n >= 15} != {}


def test_pi(example):
    assert example["result"]["value"] == pytest.approx(math.pi, abs=0.01)


def test_smooth_image(example):
    pixels = np.array([each["pixels"] for each in records("image")], dtype=float)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(pixels, 1, constant_values=np.nan), (3, 3)
    )
    assert np.allclose(example["image"], np.nanmean(windows, axis=(2, 3)))


def test_new_day(example):
    assert as_dict(example["results"]) == table("sales").groupby("product").price.sum().to_dict()


def test_dashboard(example):
    amounts = pd.DataFrame(
        {
            "day": pd.Timestamp(x["ord_date"].date()),
            "sum": sum(y["qty"] * y["price"] for y in x["items"]),
        }
        for x in example["orders"]
        if x["status"] == "A"
    )
    expected = amounts.groupby("day")["sum"].agg(orders="count", total="sum", largest="max")
    assert as_dict(example["results"]) == {
        day: pytest.approx(row) for day, row in expected.to_dict("index").items()
    }
