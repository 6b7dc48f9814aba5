"""Runs the scenario that its first argument names until it is killed, and prints "ready" once it is under way."""
import asyncio
import itertools
import os
import re
import sys
import threading
import time
import zlib


def burn(ms):
    until = time.thread_time() + ms / 1000
    while time.thread_time() < until:
        for _ in range(2000):
            pass


class Cart:
    def sixty(self):
        burn(60)

    def thirty(self):
        burn(30)

    def ten(self):
        burn(10)

    def total(self):
        self.sixty()
        self.thirty()
        self.ten()


def shares():
    Cart().total()


def by_price(item):
    burn(1)
    return item


def callback():
    sorted(range(50), key=by_price)


def produce():
    while True:
        burn(1)
        yield


async def fetch():
    for _ in range(20):
        burn(1)
        await asyncio.sleep(0)


async def handle():
    await fetch()


class Größe:
    def __init__(self):
        计算𠀀()


def 计算𠀀():
    burn(20)


def suspended():
    for _ in itertools.islice(produce(), 20):
        pass
    asyncio.run(handle())
    Größe()


def compresses():
    data = os.urandom(1 << 18).hex().encode()
    while True:
        zlib.compress(data)


def matches():
    while True:
        re.findall(r"(\d+)-(\d+)", "12-34 " * 5000)


def stuck(lock):
    lock.acquire()


def threads():
    lock = threading.Lock()
    lock.acquire()
    for target, args in ((compresses, ()), (matches, ()), (stuck, (lock,))):
        threading.Thread(target=target, args=args, daemon=True).start()
    time.sleep(0.2)
    print("ready", flush=True)
    time.sleep(3600)


def forks():
    sys.stdin.readline()
    if os.fork() == 0:
        burn(1000)
        os._exit(0)
    os.wait()
    sys.exit()


numbers = itertools.count(100000)


def churn():
    """Each generated method calls one of two fixed functions, by the parity of the number in its name."""
    number = next(numbers)
    name = f"generated_method_{number}"
    scope = {"callee": odd if number % 2 else even}
    exec(compile(f"def {name}():\n callee()\n{name}()", f"made{number}.py", "exec"), scope)
    scope.clear()


def odd():
    burn(float(sys.argv[2]))


def even():
    burn(float(sys.argv[2]))


def main():
    scenario = globals()[sys.argv[1]]
    if scenario is not threads:
        print("ready", flush=True)
    while True:
        scenario()


main()
