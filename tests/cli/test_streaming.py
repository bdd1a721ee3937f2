"""Jobs written for Hadoop Streaming give Hadoop's answers."""

import gzip
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from docstore.backends.files import splits
from docstore.cli.commands import app
from tests import forked
from tests.clusters import USES_THE_CLUSTER

ROOT = Path(__file__).parents[2]
MAPPER, REDUCER = (
    shlex.join([sys.executable, str(ROOT / "examples" / "streaming" / name)])
    for name in ("mapper.py", "reducer.py")
)
STORY = str(ROOT / "fixtures" / "story.txt")
STORY_AS_KEYS = Path(STORY).read_text().replace("\n", "\t\n")


def files_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def streaming(folder, *arguments):
    return forked.command("streaming", "-input", STORY, "-output", folder, *arguments)


@pytest.mark.parametrize(
    "more",
    [
        [],
        ["-combiner", REDUCER, "--workers", "2"],
        pytest.param(["cluster"], marks=USES_THE_CLUSTER),
    ],
)
def test_streaming_gives_what_a_pipe_gives(tmp_path, more, request):
    piped = f"cat {shlex.quote(STORY)} | {MAPPER} | LC_ALL=C sort | {REDUCER}"
    expected = subprocess.check_output(piped, shell=True, text=True)
    if more == ["cluster"]:
        more = ["--executor", request.getfixturevalue("cluster").address]
    done = streaming(tmp_path / "out", "-mapper", MAPPER, "-reducer", REDUCER, *more)
    assert done.stderr == f"story.lines: {len(Path(STORY).read_text().splitlines())}\n"
    assert files_in(tmp_path / "out") == {"part-r-00000": expected, "_SUCCESS": ""}


def test_streaming_runs_one_reducer_for_each_part(tmp_path):
    shipped = ["-file", ROOT / "examples/streaming/mapper.py", "-mapper", "mapper.py"]
    streaming(tmp_path / "out", *shipped, "-reducer", "wc -l", "-numReduceTasks", "3")
    counts = [int(text) for text in files_in(tmp_path / "out").values() if text]
    assert (len(counts), sum(counts)) == (3, len(Path(STORY).read_text().split()))
    streaming(tmp_path / "same", "-mapper", "cat", "-numReduceTasks", "0")
    assert files_in(tmp_path / "same")["part-m-00000"] == STORY_AS_KEYS


@pytest.mark.parametrize(
    ("reducer", "message"),
    [("sh -c 'echo oh no >&2; exit 3'", "ended with status 3\noh no"), ("nothing", "cannot start")],
)
def test_a_streaming_command_that_fails_leaves_no_folder(tmp_path, reducer, message):
    done = streaming(tmp_path / "out", "-mapper", "cat", "-reducer", reducer)
    assert (done.returncode, os.listdir(tmp_path)) == (1, [])
    assert message in done.stderr


def test_streaming_takes_a_tutorials_command_line_and_a_file_from_windows(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfUK\r\nUK")
    (script := tmp_path / "same.sh").write_text("#!/bin/sh\nexec cat")
    given = ["-D", "mapreduce.job.reduces=0", "-input", tmp_path / "a.txt", "-file", script]
    streaming(tmp_path / "out", *given, "-mapper", script)
    assert (tmp_path / "out/part-m-00000").read_bytes() == f"{STORY_AS_KEYS}UK\t\nUK\t\n".encode()


LIB = "org.apache.hadoop.mapred.lib."
BY_FIELDS = f"-partitioner {LIB}KeyFieldBasedPartitioner"
COMPARED = f"-D mapreduce.job.output.key.comparator.class={LIB}KeyFieldBasedComparator"
ORDER = f"{COMPARED} -D mapreduce.partition.keycomparator.options="
OLD_ORDER = (
    f"-D mapred.output.key.comparator.class={LIB}KeyFieldBasedComparator "
    "-D mapred.text.key.comparator.options="
)
TWO_FIELDS = "-D stream.num.map.output.key.fields=2"
DOTTED = (
    "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=4 "
    "-D map.output.key.field.separator=."
)
KEYED = "-inputformat org.apache.hadoop.mapred.KeyValueTextInputFormat"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a job in this process. Its mapper is cat, unless the flags name another."""
    monkeypatch.chdir(tmp_path)

    def run(flags, lines="a\n", name="in.txt"):
        Path(name).write_bytes(lines.encode() if isinstance(lines, str) else lines)
        usual = f"streaming -input {name} -output out -mapper cat --workers 1"
        return CliRunner().invoke(app, shlex.split(f"{usual} {flags}"))

    return run


def parts_of(done):
    assert done.exit_code == 0, done.output
    return [path.read_bytes().decode() for path in sorted(Path("out").glob("part-*"))]


@pytest.mark.parametrize(
    ("flags", "lines", "right"),
    [
        (f"{TWO_FIELDS} -reducer cat", "a\tz\t1\na\tb\t2\n", "a\tb\t2\na\tz\t1\n"),
        (TWO_FIELDS, "a\tz\na\n", "a\t\na\tz\t\n"),
        (f"{TWO_FIELDS} -combiner tac", "a\tz\t1\na\tb\t2\n", "a\tb\t2\na\tz\t1\n"),
        ("-D stream.map.output.field.separator=, -reducer cat", "b,1\na,2\n", "a\t2\nb\t1\n"),
        ("-Dstream.map.output.field.separator=:: -combiner cat", "b::1::2\n", "b\t1::2\n"),
        ("-jobconf stream.reduce.input.field.separator== -reducer cat", "a\t1\n", "a=1\t\n"),
        (
            "-D stream.reduce.output.field.separator=, -D stream.num.reduce.output.key.fields=2 "
            "-reducer 'cut -f2'",
            "k\ta,b,c,d\n",
            "a,b\tc,d\n",
        ),
        ("-D mapred.textoutputformat.separator=,", "a\t1\t2\n", "a,1\t2\n"),
        (f"{KEYED} -D stream.map.input.field.separator=+", "a\t1\nb\n", "a+1\t\nb+\t\n"),
        (f"{KEYED} -D key.value.separator.in.input.line=,", "a,1,2\n", "a\t1,2\n"),
        (f"{KEYED} -mapper {LIB}IdentityMapper -reducer cat", "b\t1\na\t2\n", "a\t2\nb\t1\n"),
        (f"-mapper {LIB}IdentityMapper -reducer {LIB}IdentityReducer", "b\t1\na", "a\t\nb\t1\n"),
        (f"{BY_FIELDS} -reducer cat", "b\t1\na\t2\n", "a\t2\nb\t1\n"),
        (f"{OLD_ORDER}-k1,1nr -reducer cat", "9\tx\n10\ty\n", "10\ty\n9\tx\n"),
        ("-D mapred.map.tasks=2 -reducer cat", "b\t1\na\t2\n", "a\t2\nb\t1\n"),
        ("-D mapreduce.map.memory.mb=4096 -D mapred.output.compress=false", "a\t1\n", "a\t1\n"),
        ("-reducer NONE -numReduceTasks 3", "b\t1\na\n", "b\t1\na\t\n"),
        ("-numReduceTasks 0 -D mapred.reduce.tasks=2", "b\t1\na\t2\n", "b\t1\na\t2\n"),
        ("""-reducer 'grep -c "\t"'""", "a\n", "1\t\n"),
        ("-reducer 'wc -l'", "", ""),
        ("-mapper 'grep b' -D stream.non.zero.exit.is.failure=false", "a\n", ""),
        ("-mapper 'grep -c .'", "a\rb\r\nc\r", "3\t\n"),
        (r"""-mapper 'printf "b\ra\r\r\n"'""", "x\n", "\t\na\t\nb\t\n"),
    ],
)
def test_lines_are_cut_and_joined_as_in_hadoop(run, flags, lines, right):
    assert parts_of(run(flags, lines)) == [right]


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ("-n", "-10 -1.5 -1.25 0 .5 1.05 1.5 007 10 99999999999999999999"),
        ("-nr", "10 9 -1 -2"),
        ("-n", "0 a b 2 12a 12b"),
        ("-r", "é b ab a"),
        ("-k2,2n", "z c,-1 b,2 a,10"),
        ("'-k2,2nr -k1,1'", "a,10 b,10 a,9 z"),
        ("'-k 2,2 -k1,1r -n'", "b,9 a,9 a,10"),
        ("-k1.2,1.3", "zab yac xb"),
        ("-k2", "z,a,a y,a,b x,b"),
    ],
)
def test_the_comparator_orders_keys(run, options, keys):
    lines = [f"{key}\t\n" for key in keys.split()]
    done = run(f"-D map.output.key.field.separator=, {ORDER}{options}", "".join(reversed(lines)))
    assert parts_of(done) == ["".join(lines)]


def test_keys_that_compare_as_equal_keep_their_text_and_order(run):
    done = run(f"{DOTTED} {ORDER}-k2,2nr", "1.12.1\n1.14.3\n1.11.4\n1.12.0\n1.14.2\n")
    assert parts_of(done)[0].split() == ["1.14.3", "1.14.2", "1.12.1", "1.12.0", "1.11.4"]


@pytest.mark.parametrize(
    ("flags", "numbers"),
    [
        ("", [2, 5, 0, 4, 3]),
        (BY_FIELDS, [4, 0, 2, 1, 3]),
        (f"{BY_FIELDS} -D mapreduce.partition.keypartitioner.options=-k1,2", [2, 2, 4, 6, 3]),
        (f"{BY_FIELDS} -D num.key.fields.for.partition=1", [0, 0, 0, 5, 5]),
        (f"{BY_FIELDS} -D mapred.text.key.partitioner.options='-k2,2 -k1.1,1.1'", [3, 3, 2, 5, 1]),
    ],
)
def test_keys_go_to_the_parts_that_hadoop_chooses(run, flags, numbers):
    """The numbers are those of Hadoop 3.5.0's own partitioners."""
    keys = ["11.12.1", "11.12.4", "11.14.2", "é.😀", "a long key.that overflows"]
    parts = parts_of(run(f"{DOTTED} -numReduceTasks 7 {flags}", "\n".join(keys)))
    found = {key: number for number, part in enumerate(parts) for key in part.split("\t\n")[:-1]}
    assert found == dict(zip(keys, numbers, strict=True))


AGGREGATED = [
    ("DoubleValueSum:big", ["1e7", "2500000"], "1.25E7"),
    ("DoubleValueSum:small", ["0.1", "0.2", "0.3"], "0.6000000000000001"),
    ("LongValueMax:a:b", ["9", "10"], "10"),
    ("LongValueMin:least", ["9", "-10"], "-10"),
    ("LongValueSum:fig", ["2", "3"], "5"),
    ("StringValueMax:last", ["9", "10"], "9"),
    ("StringValueMin:first", ["9", "10"], "10"),
    ("UniqValueCount:kinds", ["a", "b", "a"], "2"),
    ("ValueHistogram:sizes", ["a", "b\t2", "b"], "2\t1\t3\t3\t2.0\t1.0"),
    ("longvaluesum:any case", ["1"], "1"),
]


@pytest.mark.parametrize("flags", ["", "-combiner aggregate"])
def test_aggregate(run, flags):
    lines = "".join(f"{key}\t{value}\n" for key, values, _ in AGGREGATED for value in values)
    right = "".join(f"{key.partition(':')[2]}\t{result}\n" for key, _, result in AGGREGATED)
    assert parts_of(run(f"-reducer aggregate {flags}", lines)) == [right]


def test_aggregate_combines_for_a_command(run):
    done = run("-combiner aggregate -reducer cat", "LongValueSum:a\t1\n" * 3)
    assert parts_of(done) == ["LongValueSum:a\t3\n"]


def test_files_and_folders_are_copied_under_their_aliases(run):
    Path("lib").mkdir()
    Path("lib/a.txt").write_text("a\t1\n")
    Path("b.txt").write_text("b\t2\n")
    done = run("-files lib#words,b.txt#other -mapper 'cat words/a.txt other'")
    assert parts_of(done) == ["a\t1\nb\t2\n"]


def test_commands_find_the_properties_in_their_environment(run):
    names = "my_least_size mapreduce_job_name mapred_reduce_tasks mapreduce_task_partition"
    flags = f"-D my.least-size=3 -D mapred.job.name=a -numReduceTasks 2 -reducer 'printenv {names}'"
    parts = parts_of(run(flags, "a\nb\n"))
    assert [part.split() for part in parts] == [["3", "a", "2", "0"], ["3", "a", "2", "1"]]


@pytest.mark.parametrize("name", ["in.txt", "in.txt.gz"])
@pytest.mark.parametrize("size", [3, 4, 5])
def test_a_line_end_may_fall_between_reads_or_splits(run, monkeypatch, name, size):
    monkeypatch.setattr(splits, "_READ_BYTES", size)
    monkeypatch.setattr(splits, "_SPLIT_BYTES", size + 2)
    data = b"ab\r\nc\rdef\r\r\ng\nhijkl\r\nm\r"
    done = run("-reducer NONE", gzip.compress(data) if name.endswith("gz") else data, name)
    assert parts_of(done) == ["ab\t\nc\t\ndef\t\n\t\ng\t\nhijkl\t\nm\t\n"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-D mapred.output.compress=true", "mapred.output.compress=true is not supported"),
        ("-D textinputformat.record.delimiter=x", "record.delimiter is not supported"),
        ("-D mapred.output.value.groupfn.class=x", "groupfn.class is not supported"),
        ("-D stream.num.map.output.key.field=2", "did you mean stream.num.map.output.key.fields"),
        ("-D stream.num.map.output.key.fields=two", "is a whole number"),
        ("-D stream.map.output.field.separator=", "is empty"),
        ("-D lonely", "NAME=VALUE"),
        (f"{ORDER}-k1,1g", "key option '-k1,1g'"),
        ("-partitioner com.example.Mine", "partitioner com.example.Mine is not supported"),
        (f"-mapper {LIB}InverseMapper", "InverseMapper is not supported"),
        ("-inputformat SequenceFileInputFormat", "SequenceFileInputFormat is not supported"),
        ("-lazyOutput", "-lazyOutput is not supported"),
        ("-D mapred.child.env=A=1", "use -cmdenv"),
        ("-D stream.map.input.ignoreKey=false", "ignoreKey is not supported"),
        ("-archives a.zip", "-archives is not supported"),
        ("-files in.txt#../a", "a plain name"),
        ("-files in.txt#a,other#a", "two of -files are called a"),
        ("-reducer aggregate", "start the key with one of LongValueSum"),
        ("-reducer aggregate -mapper 'echo LongValueSum:a'", "'' is not a whole number"),
    ],
)
def test_what_cannot_be_followed_is_refused(run, flags, message):
    done = run(flags)
    assert done.exit_code
    assert message in done.output
    assert not Path("out").exists()


@pytest.mark.parametrize("where", ["workers", pytest.param("cluster", marks=USES_THE_CLUSTER)])
def test_a_secondary_sort_survives_spills_and_other_processes(tmp_path, where, request):
    rows = [(f"k{number % 7}", number * 7919 % 20_000) for number in range(20_000)]
    for half in 0, 1:
        (tmp_path / f"{half}.txt").write_text("".join(f"{k}\t{n}\tv\n" for k, n in rows[half::2]))
    flags = (
        f"streaming -input 0.txt,1.txt -output out -mapper cat -combiner cat -reducer cat "
        f"{TWO_FIELDS} {ORDER}'-k1,1 -k2,2nr' {BY_FIELDS} -D num.key.fields.for.partition=1 "
        "-numReduceTasks 2 --memory 100KB "
    )
    if where == "cluster":
        flags += f"--executor {request.getfixturevalue('cluster').address}"
    else:
        flags += "--workers 2"
    subprocess.run(
        [sys.executable, "-m", "docstore", *shlex.split(flags)], cwd=tmp_path, check=True
    )
    rows.sort(key=lambda row: (row[0], -row[1]))
    for part, digits in enumerate(["135", "0246"]):
        right = "".join(f"{k}\t{n}\tv\n" for k, n in rows if k[1] in digits)
        assert (tmp_path / f"out/part-r-0000{part}").read_text() == right


def test_input_and_file_take_several_paths(tmp_path):
    for name in "abcd":
        (tmp_path / name).write_text(f"{name}\n")
    a, b, c, d = (tmp_path / name for name in "abcd")
    done = streaming(tmp_path / "out", "-input", a, b, "-file", c, d, "-mapper", "cat - c d")
    assert done.returncode == 0, done.stderr
    assert set("abcd") <= set(files_in(tmp_path / "out")["part-r-00000"].split("\t\n"))
