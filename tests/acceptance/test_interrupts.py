import sys

COMMAND = """
import signal, time
from amaze.cli import main

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

@main.command()
def wait():
    Finalized()
    time.sleep(30)

main(["wait"])
"""


def test_ctrl_c_that_lands_in_a_finalizer_stops_the_command(start):
    assert start(sys.executable, "-c", COMMAND).finish().stderr.strip() == "Aborted!"
