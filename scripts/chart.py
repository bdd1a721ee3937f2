"""Print docs/benchmark.svg, from the benchmark's first table as docs/performance.md has it."""

from html import escape
from pathlib import Path
from statistics import geometric_mean

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
SHOWN = {
    ("docstore", "its own file"),
    ("docstore, compile=False", "its own file"),
    ("docstore", "JSON Lines"),
    ("hand-tuned", "JSON Lines"),
    ("Dask bag", "JSON Lines"),
    ("PySpark RDD", "JSON Lines"),
    ("DuckDB SQL", "JSON Lines"),
    ("DuckDB SQL", "its own table, in memory"),
}
TITLE = "Seconds for 1,000,000 orders on two cores: the geometric mean of four jobs"
WIDTH, BARS_START, LONGEST_BAR, ROW = 720, 280, 380, 22


def results() -> list[tuple[float, str]]:
    section = PAGE.read_text().partition("## Beside other tools")[2].partition("\n## ")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    return sorted(
        (geometric_mean(map(float, seconds)), f"{engine.strip()}, on {source.strip()}")
        for engine, source, *seconds, _ in rows
        if (engine.strip(), source.strip()) in SHOWN
    )


def bar(top: int, label: str, seconds: float, slowest: float) -> str:
    length, line = round(LONGEST_BAR * seconds / slowest), top + 12
    colour = "#1a7f5a" if label.startswith("docstore") else "#aab2bb"
    return (
        f'<text x="{BARS_START - 8}" y="{line}" text-anchor="end">{escape(label)}</text>'
        f'<rect x="{BARS_START}" y="{top}" width="{length}" height="16" fill="{colour}"/>'
        f'<text x="{BARS_START + length + 6}" y="{line}">{seconds:.2f}</text>'
    )


bars = results()
print(
    f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{ROW * (len(bars) + 2)}" '
    'font-family="sans-serif" font-size="13">',
    '<rect width="100%" height="100%" fill="white"/>',
    f'<text x="{WIDTH // 2}" y="20" text-anchor="middle" font-weight="bold">{TITLE}</text>',
    *(bar(36 + ROW * n, label, seconds, bars[-1][0]) for n, (seconds, label) in enumerate(bars)),
    "</svg>",
    sep="\n",
)
