"""Spins for a second in a sub-interpreter, or in greenlets: python switches.py WAY"""
import sys

SPIN = """
def spin(seconds):
    import time
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(n for n in range(5000))
"""
exec(SPIN)


def in_subinterpreter():
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    interpreters.run_string(interpreters.create(), SPIN + "spin(1)")


def in_greenlets():
    import gevent

    def serve():
        for _ in range(25):
            spin(0.01)
            gevent.sleep(0)

    gevent.joinall([gevent.spawn(serve) for _ in range(4)])


globals()["in_" + sys.argv[1]]()
