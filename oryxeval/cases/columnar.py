"""Rows that are kept by column: Parquet, Arrow tables, DataFrames and dicts of lists."""

from collections.abc import Mapping, Sequence
from typing import Any

from oryxeval.cases.files import FileContent
from oryxeval.cases.sheet import MAX_VALUES, Sheet, check_size
from oryxstore.errors import InputError


def is_columnar(data: Any) -> bool:
    if isinstance(data, Mapping):
        return bool(data) and all(map(_is_column, data.values()))
    return _is_pandas(data) or hasattr(data, "__arrow_c_stream__")


def sheet_of_columns(source: str, data: Any) -> Sheet:
    """The rows of anything that `is_columnar`, as plain Python values."""
    if _is_pandas(data):
        rows = data.astype(object).where(data.notna(), None).to_dict("split", index=False)
        header, values = tuple(rows["columns"]), rows["data"]
    else:
        columns = _of_dict(data) if isinstance(data, Mapping) else _of_arrow(data)
        header = tuple(name for name, _ in columns)
        values = zip(*(column for _, column in columns), strict=True)
    return Sheet(source, "row", [(number, header, row) for number, row in enumerate(values, 1)])


def read_parquet(file: FileContent) -> Sheet:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        parquet = ParquetFile(pyarrow.BufferReader(file.content))
        _check_limits(file, parquet.metadata)
        # Arrow's threads can let go of the buffer as Python exits, which aborts the process.
        return sheet_of_columns(str(file.path), parquet.read(use_threads=False))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{file.path} cannot be read as Parquet ({error}). Write or download it again."
        ) from None


def _check_limits(file: FileContent, metadata: Any) -> None:
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    check_size(f"{file.path}, unpacked,", sum(group.total_byte_size for group in groups))
    columns = range(metadata.num_columns)
    if sum(group.column(index).num_values for group in groups for index in columns) > MAX_VALUES:
        raise InputError(f"{file.path} holds over {MAX_VALUES:,} values. Split it up.")


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "notna") and hasattr(data, "columns")


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _of_dict(data: Mapping[str, Any]) -> list[tuple[str, Sequence[Any]]]:
    if len({len(column) for column in data.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column):,}" for name, column in data.items())
        raise InputError(f"Each column needs one value for each case, but {lengths}.")
    return [(name, c.tolist() if hasattr(c, "tolist") else c) for name, c in data.items()]


def _of_arrow(data: Any) -> list[tuple[str, Sequence[Any]]]:
    import pyarrow

    table = pyarrow.RecordBatchReader.from_stream(data).read_all()
    return [
        (name, column.to_pylist())
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")  # the row numbers that pandas adds
    ]
