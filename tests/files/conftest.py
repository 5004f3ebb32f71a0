import pytest

from anollm_pipeline.files import ReadOptions, read_file


@pytest.fixture
def read(tmp_path):
    def read(data, name="rows.csv", **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        rows, lines, rejects = read_file(tmp_path / name, ReadOptions(**options)).collect()
        return rows, lines.tolist(), rejects

    return read
