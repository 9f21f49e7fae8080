"""Runs trainhost on a pseudo-terminal."""

import contextlib
import os
import pty
import signal
import termios


def on_terminal(host, columns, *arguments, interrupt_at=None, status=0, **options):
    """What it writes to both streams; it gets Ctrl-C once it has written `interrupt_at`."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    process = host.start(*arguments, stdout=theirs, stderr=theirs, **options)
    os.close(theirs)
    written = b""
    with contextlib.suppress(OSError):  # EIO marks the end
        while more := os.read(ours, 65536):
            if interrupt_at and interrupt_at in more and interrupt_at not in written:
                process.send_signal(signal.SIGINT)
            written += more
    os.close(ours)
    assert process.wait() == status, written
    return written.decode()
