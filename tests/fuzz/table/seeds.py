import decimal
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq

CSV = "Title;;\r\n\r\nA;b;c\r\n" + '1,5;"x ""y""\nz";é\r\n;;\r\n5" disk;;\r' * 4
LINES = '{"a": "x\\"}", "\\u0062": [[1, 2.5]], "c": NaN}\n{"a": {"path": "é"}, "b": ["y"]}\r\n' * 3
NAMES = {"huggingface": json.dumps({"info": {"features": {"b": {"feature": {"names": ["x"]}}}}})}
TEXTS = ["abc", "abd", None, ""] * 3


def parquet(a, b, **options):
    file = io.BytesIO()
    usual = {"compression": "none", "write_statistics": False, "store_schema": False}
    usual |= {"data_page_size": 1, "write_batch_size": 5}
    table = pa.table({"a": a, "b": b})
    with pq.ParquetWriter(file, table.schema, **usual | options) as writer:
        writer.write_table(table, row_group_size=10)
        writer.add_key_value_metadata(NAMES)
    return file.getvalue()


def encoded(a, b, first, second):
    return parquet(a, b, use_dictionary=False, column_encoding={"a": first, "b": second})


SEEDS = {
    "csv": [CSV.encode(), CSV.encode("utf-16"), gzip.compress(CSV.encode()), b'a, b\n1, "2"\n'],
    "json_lines": [LINES.encode(), json.dumps([{"a": 1, "b": True}] * 6, indent=1).encode()],
    "parquet": [
        *(
            parquet(TEXTS, range(12), compression=codec)
            for codec in ("none", "snappy", "gzip", "brotli", "zstd", "lz4")
        ),
        parquet([[[1.5, 2]], None, []] * 4, [["x", "y"]] * 12, write_page_index=True),
        parquet([{"bytes": b"x", "path": "y"}] * 12, [[1]] * 12, data_page_version="2.0"),
        encoded(TEXTS, range(0, 12000, 1000), "DELTA_BYTE_ARRAY", "DELTA_BINARY_PACKED"),
        encoded(TEXTS, [0.5] * 12, "DELTA_LENGTH_BYTE_ARRAY", "BYTE_STREAM_SPLIT"),
        encoded([True, False] * 6, [decimal.Decimal("-1.5")] * 12, "RLE", "PLAIN"),
    ],
}
