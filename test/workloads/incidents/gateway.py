"""Asks the server whose address it reads for a rate, ten times a second, from a pool of threads."""
import http.client
import time
from concurrent.futures import ThreadPoolExecutor

ADDRESS = input()


def fetch_rate():
    connection = http.client.HTTPConnection(ADDRESS)
    connection.request("GET", "/")
    return connection.getresponse().read()


with ThreadPoolExecutor(8) as pool:
    for idle in [pool.submit(time.sleep, 0.1) for _ in range(8)]:
        idle.result()
    while True:
        pool.submit(fetch_rate)
        time.sleep(0.1)
