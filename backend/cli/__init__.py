"""The command line. This file imports almost nothing, so that Ctrl-C is handled from the start."""

import signal
import sys


def main(as_module: bool = False) -> None:
    """Run the command in `sys.argv`. A UserError exits with code 2, and Ctrl-C with 130.

    Only `python -m nerfsmith`, which sets `as_module`, joins a torchrun job. The `nerfsmith` program does not, because
    it may have inherited torchrun's environment from an unrelated job that started it.
    """
    interrupts = []

    def on_interrupt(signum: int, _: object) -> None:
        interrupts.append(signum)
        raise KeyboardInterrupt

    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, on_interrupt)
        from .commands import run_command_line

        run_command_line(as_module)
    except (Exception, KeyboardInterrupt) as error:
        # A library that is interrupted while it is imported may raise another error in place of KeyboardInterrupt.
        if interrupts or isinstance(error, KeyboardInterrupt):
            sys.exit(130)
        raise
