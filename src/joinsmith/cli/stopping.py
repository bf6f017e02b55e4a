"""Ending a command cleanly on Ctrl-C, or when a scheduler asks it to stop."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Unwind, so that temporary files go, and exit with 128 plus the signal's number.

    Native libraries turn an interruption into errors of their own, as DuckDB does, or drop it in a callback, as
    Numba's compiler does. So the signal itself is remembered, and sent again if it was dropped.
    """
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def resend(dropped: Any) -> None:
        if not (received and dropped.exc_type is KeyboardInterrupt):
            return hook(dropped)
        timer = threading.Timer(0.05, signal.raise_signal, received[:1])
        timer.daemon = True
        timer.start()

    heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, stop) for number in heeded}
    hook, sys.unraisablehook = sys.unraisablehook, resend
    try:
        yield
    except BaseException as error:
        if not received and not isinstance(error, KeyboardInterrupt):
            raise
        # Threads may take a moment to end. Another signal then ends the process, without a traceback.
        handlers = dict.fromkeys(handlers, signal.SIG_DFL) if received else handlers
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + (received or [signal.SIGINT])[0])
    finally:
        sys.unraisablehook = hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
