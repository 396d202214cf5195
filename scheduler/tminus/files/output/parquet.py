"""A Parquet file cannot be added to, so its chunks wait as Arrow streams until the last one is in."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
lazy from pyarrow import parquet

from tminus.batch.chunks import Problems
from tminus.batch.values.items import Rows, to_batch, to_items
from tminus.core.errors import UsageError
from tminus.files.output.encoders import Encoder, is_decimal_as_text

_GROUP_BYTES = 16 << 20
_LENGTH_BYTES = 8


class ParquetEncoder(Encoder):
    def encode(self, rows: Rows) -> tuple[bytes, Problems]:
        if isinstance(rows, list) and not rows:
            return b"", {}
        batch = to_batch(rows)
        for place, field in enumerate(batch.schema):
            if is_decimal_as_text(field):  # its values give it a size
                values = [item[field.name] for item in to_items(batch.select([place]))]
                batch = batch.set_column(place, field.name, pa.array(values))
        if self._is_choice and batch.num_columns:
            batch = pa.record_batch(self._columns(batch), self.names)
        with pa.ipc.new_stream(buffer := pa.BufferOutputStream(), batch.schema) as stream:
            stream.write_batch(batch)
        return buffer.tell().to_bytes(_LENGTH_BYTES) + buffer.getvalue().to_pybytes(), {}


def write_parquet(waiting: Path, target: Path) -> None:
    schemas = list(dict.fromkeys(batch.schema for batch in _batches(waiting)))
    try:
        schema = pa.unify_schemas(schemas or [pa.schema([])], promote_options="permissive")
        for field in (field for each in schemas for field in each):
            if pa.types.is_decimal(field.type) and pa.types.is_floating(schema.field(field.name).type):
                raise pa.ArrowTypeError(f"{field.name} has both decimals and floats")
        with parquet.ParquetWriter(target, schema, write_page_checksum=True) as writer:
            group, size = [], 0
            for batch in filter(len, _batches(waiting)):
                group.append(pa.record_batch([_column(batch, field) for field in schema], schema))
                if (size := size + batch.nbytes) > _GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))
    except (pa.ArrowTypeError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise UsageError(f"the items make no Parquet file, as each column needs one type: {error}") from None


def _column(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    is_there = field.name in batch.schema.names
    return batch[field.name].cast(field.type) if is_there else pa.nulls(batch.num_rows, field.type)


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        while length := int.from_bytes(file.read(_LENGTH_BYTES)):
            yield pa.ipc.open_stream(file.read(length)).read_next_batch()
