"""Reach a Dask cluster, and refuse one that could not run a job."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed import Client

from mapreduce.errors import refusal
from mapreduce.executors import hashing
from mapreduce.version import __version__

_PATIENCE_SECONDS = 5

# This is sent as text, since a function pickled by one Python version can crash another.
_VERSIONS = """(
    "%d.%d" % __import__("sys").version_info[:2],
    __import__("importlib.util").util.find_spec("mapreduce")
    and __import__("mapreduce").__version__,
)"""


@contextmanager
def connected(executor: Client | str) -> Iterator[tuple[Client, int]]:
    """A client, and how many tasks its workers run at once."""
    with ExitStack() as own:
        client = own.enter_context(_client(executor)) if isinstance(executor, str) else executor
        if client.status != "running":
            raise refusal("this Dask client is closed, or has lost its scheduler; make a new one")
        await_a_worker(client, _PATIENCE_SECONDS)
        _check("the scheduler", *client.run_on_scheduler(eval, _VERSIONS, {}))
        for address, versions in client.run(eval, _VERSIONS, {}, on_error="ignore").items():
            _check(f"worker {address}", *versions)
        yield client, sum(client.nthreads().values()) or 1


def common_hashing(client: Client) -> tuple[str, int]:
    """The seed for any helper process, and the probe's value wherever the job is to run."""
    probes = set(client.run(eval, hashing.PROBE, {}, on_error="ignore").values())
    seed = hashing.seed()
    return seed, probes.pop() if len(probes) == 1 else hashing.probe_under(seed)


def await_a_worker(client: Client, seconds: int) -> None:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError:
        address = client.scheduler_info()["address"]
        raise refusal(f"the cluster has no worker; start one: dask worker {address}") from None


def _client(address: str) -> Client:
    try:
        return Client(
            address, timeout=_PATIENCE_SECONDS, set_as_default=False, direct_to_workers=False
        )
    except (OSError, ValueError) as error:
        raise refusal(
            f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`, "
            "and give its address, such as tcp://host:8786"
        ) from None


def _check(who: str, python: str, version: str | None) -> None:
    ours = "{}.{}".format(*sys.version_info)
    if python != ours:
        raise refusal(f"{who} runs Python {python}, and this client {ours}; use one version")
    if version != __version__:
        found = f"docstore {version}" if version else "no docstore"
        raise refusal(f"{who} has {found}; install docstore {__version__} there")
