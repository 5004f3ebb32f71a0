import gzip
import json
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.limits import MAX_CELL_BYTES, MAX_COLUMNS
from tests.files.samples import NAMES, ROWS, ods, ods_row, rewritten, workbook

# The limit on data is set once the libraries are loaded, and leaves a file 700 MB.
CAPPED = """
import json, resource, sys
import psutil
from anollm_pipeline.errors import UserError
from anollm_pipeline.files import read_file

def outcome(path):
    try:
        chunks = [(len(chunk.lines), [r.line for r in chunk.rejects]) for chunk in read_file(path).chunks]
    except UserError as error:
        return str(error)
    return f"{sum(rows for rows, _ in chunks)} rows, rejects {[n for _, lines in chunks for n in lines]}"

outcome(sys.argv[1])
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 700_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
print(json.dumps(list(map(outcome, sys.argv[2:]))))
"""


def test_limits(read):
    assert len(read(f"n,memo\n1,{'x' * 200_000}\n")[0]["memo"][0]) == 200_000
    for rows_before in (1, 300):
        with pytest.raises(UserError, match=f"line {rows_before + 2} has a cell of over 1,000,000"):
            read("n,memo\n" + "1,a\n" * rows_before + f"2,{'x' * (MAX_CELL_BYTES + 1)}\n")
    with pytest.raises(UserError, match="2,001 columns"):
        read(",".join(f"c{i}" for i in range(MAX_COLUMNS + 1)) + "\n" + "1," * MAX_COLUMNS + "1\n")


def zip_bomb(path):
    with ZipFile(path, "a", ZIP_DEFLATED, compresslevel=1) as book, book.open("xl/big.xml", "w") as part:
        for _ in range(60):
            part.write(b" " * 10**7)


def stray_cell(path, place, rows):
    book = openpyxl.load_workbook(workbook(path, rows=[NAMES, *[ROWS[0]] * rows]))
    book.active[place] = "x"
    book.save(path)


def shared_text_bomb(path):
    workbook(path, rows=[["a", "b", "c", "d"]] + [[0] * 4] * 1000)
    with ZipFile(rewritten(path, b't="n"', b't="s"').replace(path), "a") as book:
        book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 900_000}</t></si></sst>")


def endless_line(path):
    with path.open("wb") as file:
        file.write(path.name.endswith(".json") * b"[" + b'{"memo": "' + b"x" * 100_000)
        file.truncate(5 * 10**9)


def repeated(codes, size=900_000):
    """Code 1 stands for a long text, which Parquet stores once."""
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), ["short", "x" * size])


def parquet(*columns, **options):
    table = pa.table(list(columns), [f"c{i}" for i in range(len(columns))])
    return lambda path: pq.write_table(table, path, store_schema=False, compression="zstd", **options)


def last_row_holds(values, make):
    return make([0] * 1000 + [len(values)], *[values] * (2 if make == pa.MapArray.from_arrays else 1))


ROW = "a row of over 16,000,000 bytes"
LARGE = {
    "bomb.xlsx": (lambda path: zip_bomb(workbook(path, rows=[NAMES])), "unpacks to over 500,000,000 bytes"),
    "bomb.ods": (lambda path: zip_bomb(ods(path, "")), "unpacks to over 500,000,000 bytes"),
    "stray.xlsx": (lambda path: stray_cell(path, "CQ1048576", 50), "50 rows, rejects [1048576]"),
    "wide.xlsx": (lambda path: stray_cell(path, "XFD2", 2500), "spans over 30,000,000 cells"),
    "texts.xlsx": (shared_text_bomb, "unpacks to over 500,000,000 bytes"),
    "repeats.ods": (lambda path: ods(path, ods_row(*"x" * 90, times=10**6)), "spans over 30,000,000 cells"),
    "line.jsonl": (endless_line, "a line of over 16,000,000"),
    "line.json": (endless_line, "over 16,000,000"),
    "bomb.csv.gz": (
        lambda path: path.write_bytes(gzip.compress(b"a,1\n" * 10**6) * 1000),
        "250 times its size",
    ),
    "deep.json": (
        lambda path: path.write_text("[" * 100_000 + "]" * 100_000),
        "nested over",
    ),
    "inside.json": (lambda path: path.write_text('[{"a":' * 100_000), "nested over"),
    "deep.jsonl": (lambda path: path.write_text('{"a": 1}\n' + '{"a":' * 100_000), "nested over"),
    "row.parquet": (lambda path: pq.write_table(pa.table({"a": ["x" * 10**8]}), path), ROW),
    "shared.parquet": (parquet(repeated([1] * 2000, 500_000)), "2000 rows"),
    "shared-late.parquet": (parquet(repeated([0] * 100 + [1] * 2000, 500_000)), "2100 rows"),
    "columns.parquet": (parquet(*[repeated([1] * 2000)] * 20), ROW),
    "columns-late.parquet": (parquet(*[repeated([None] * 5000 + [1] * 1000)] * 20, row_group_size=4000), ROW),
    "list.parquet": (parquet(last_row_holds(repeated([1] * 2000), pa.ListArray.from_arrays)), ROW),
    "map.parquet": (parquet(last_row_holds(repeated([1] * 2000), pa.MapArray.from_arrays)), ROW),
    "struct.parquet": (
        parquet(pa.table([repeated([0] + [1] * 99)] * 20, list(map(str, range(20)))).to_struct_array()),
        ROW,
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to RLIMIT_DATA")
def test_large_files_are_read_or_refused_under_a_cap_on_memory_and_time(tmp_path):
    for name, (make, _) in LARGE.items():
        make(tmp_path / name)
    paths = [workbook(tmp_path / "small.xlsx", rows=[NAMES, *ROWS]), *(tmp_path / name for name in LARGE)]
    run = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    outcomes = dict(zip(LARGE, json.loads(run.stdout), strict=True))
    assert not {name: said for name, said in outcomes.items() if LARGE[name][1] not in said}
