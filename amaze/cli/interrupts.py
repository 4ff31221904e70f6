"""Makes Ctrl-C stop a command wherever it lands."""

import contextlib
import signal
import sys
from collections.abc import Iterator

_DELAY = 0.01


@contextlib.contextmanager
def never_lost() -> Iterator[None]:
    """Python drops a `KeyboardInterrupt` that it raises in a finalizer, so raise that again."""
    report = sys.unraisablehook

    def on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
        if not issubclass(unraisable.exc_type, KeyboardInterrupt):
            report(unraisable)
            return
        # Raised at once, it would be dropped again. SIGINT will not do, as `amaze dev` ignores it
        # from the first one on.
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, _DELAY)

    sys.unraisablehook = on_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = report
