"""Time docstore and print Markdown. The exit status is 1 if an answer is wrong."""

import argparse
import shutil
import sys
from pathlib import Path

from benchmarks.answers import WrongAnswerError
from benchmarks.engines import ENGINES, USUAL_ENGINES
from benchmarks.settings import Settings
from benchmarks.suites import SUITES


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def engine_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in ENGINES:
            raise argparse.ArgumentTypeError(f"no engine {name!r}; use {', '.join(ENGINES)}")
    return names


def interpreter(text: str) -> Path:
    found = shutil.which(text)
    if not found:
        raise argparse.ArgumentTypeError(f"cannot run {text!r}; name an environment's bin/python")
    return Path(found).absolute()  # Following its link would leave the environment.


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", choices=SUITES, default="peers", help="default: peers")
    add("--orders", type=positive, metavar="N", help="default: 1000000; memory, incremental: 10x")
    add("--repeat", type=positive, metavar="N", help="best of N; default: 3; growth: 2; memory: 1")
    add("--only", type=engine_names, metavar="ENGINE,...", help=f"of {', '.join(ENGINES)}")
    add("--data", type=Path, default="build/bench", metavar="DIR", help="default: %(default)s")
    add("--release", type=interpreter, metavar="PYTHON", help="one with an earlier docstore")
    arguments = parser.parse_args()
    if arguments.only and arguments.suite != "peers":
        parser.error("--only applies to the peers suite")
    if arguments.release and arguments.suite != "styles":
        parser.error("--release applies to the styles suite")

    suite = SUITES[arguments.suite]
    settings = Settings(
        orders=arguments.orders or suite.orders,
        repeat=arguments.repeat or suite.repeat,
        engines=arguments.only or USUAL_ENGINES,
        cache=arguments.data.resolve(),
        release=arguments.release,
    )
    try:
        suite.run(settings)
    except WrongAnswerError as error:
        sys.exit(f"wrong answer: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"{error}; install the benchmark's packages with: pip install -e '.[bench]'")


if __name__ == "__main__":
    main()
