"""Calls the tokenizer that the data set `text` lends the host (internal/tokenizer.h)."""

import ctypes as c
import io
from pathlib import Path

from support.host import BUILD

NOT_FOUND = 3
MESSAGE_BYTES = 2048
Pointer, Int64, Uint64 = c.c_void_p, c.c_int64, c.c_uint64


def status_of(*arguments):
    """A function that takes these and a th_error."""
    return c.CFUNCTYPE(c.c_int32, *arguments, Pointer)


def struct(**fields):
    return type("struct", (c.Structure,), {"_fields_": list(fields.items())})


Open = status_of(Pointer, c.c_char_p, c.POINTER(Pointer))
Read = status_of(Pointer, Pointer, Uint64, c.POINTER(Uint64))
Close = c.CFUNCTYPE(None, Pointer)
Io = struct(size=Uint64, stat=Pointer, list=Pointer, open=Open, read=Read, close=Close)
Plugin = struct(earlier=Uint64 * 6, extension=c.CFUNCTYPE(Pointer, c.c_char_p))
Facts = struct(size=Int64, end=Int64, pad=Int64)
Tokens = struct(ids=c.POINTER(Int64), types=c.POINTER(Int64), count=Int64, dropped=Int64)
Table = struct(
    open=status_of(Pointer, c.c_char_p, Pointer, Pointer),
    close=Close,
    encode=status_of(Pointer, c.c_char_p, c.c_char_p, Int64, Pointer),
    decode=status_of(Pointer, Pointer, Int64, c.c_uint32, Pointer, Pointer),
)


class RefusedError(Exception):
    pass


def call(function, *arguments):
    error = c.create_string_buffer(MESSAGE_BYTES)
    if function(*arguments, error):
        raise RefusedError(error.value.decode(errors="replace"))


def local_files():
    files = {}

    def open_file(_io, url, reader, _error):
        if not Path(url.decode()).is_file():
            return NOT_FOUND
        reader[0] = len(files) + 1
        files[reader[0]] = io.BytesIO(Path(url.decode()).read_bytes())
        return 0

    def read(reader, buffer, size, got, _error):
        data = files[reader].read(size)
        c.memmove(buffer, data, len(data))
        got[0] = len(data)
        return 0

    return Io(c.sizeof(Io), open=Open(open_file), read=Read(read), close=Close(lambda _: None))


class LentTokenizer:
    def __init__(self, path):
        plugins = c.CDLL(next(BUILD.glob("lib*/**/dataset_text.so"))).trainhost_plugins
        plugins.restype = c.POINTER(c.POINTER(Plugin))
        self.table = Table.from_address(plugins()[0][0].extension(b"trainhost.tokenizer"))
        self.own, self.facts = Pointer(), Facts()
        files = local_files()
        call(self.table.open, c.byref(files), bytes(path), c.byref(self.own), c.byref(self.facts))

    def __del__(self):
        self.table.close(self.own)

    def encode(self, text, pair=None, most=0):
        """The ids and the type ids."""
        tokens = Tokens()
        second = None if pair is None else pair.encode()
        call(self.table.encode, self.own, text.encode(), second, most, c.byref(tokens))
        return tokens.ids[: tokens.count], tokens.types[: tokens.count]

    def decode(self, ids, skip_special=False):
        text, size = Pointer(), Uint64()
        arguments = (Int64 * len(ids))(*ids), len(ids), skip_special, c.byref(text), c.byref(size)
        call(self.table.decode, self.own, *arguments)
        return c.string_at(text, size.value).decode()
