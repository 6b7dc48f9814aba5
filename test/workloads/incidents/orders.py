"""Serves orders from a pool of threads. From AT seconds after its start, each invoice takes far longer in library code."""
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

SLOW_FROM = time.monotonic() + float(sys.argv[1])
ITEM = {"name": "kettle", "price": 12.5, "tags": ["kitchen", "steel"]}


def check_stock():
    return sum(number * number for number in range(10000))


def render_invoice():
    return json.dumps([ITEM] * (2500 if time.monotonic() > SLOW_FROM else 50), indent=1)


def serve_order():
    check_stock()
    render_invoice()


with ThreadPoolExecutor(4) as pool:
    for idle in [pool.submit(time.sleep, 0.1) for _ in range(4)]:
        idle.result()
    while True:
        pool.submit(serve_order)
        time.sleep(0.05 - time.monotonic() % 0.05)
