"""Has asyncio tasks that wait in each of several ways. Its argument is how many are forgotten."""
import asyncio
import sys


async def receive(never):
    await never.wait()  # It waits here.


async def forgotten():
    await receive(asyncio.Event())


async def contend(lock):
    async with lock:
        pass


async def rows():
    yield await asyncio.sleep(3600)


async def stream():
    async for _ in rows():
        pass


async def worker(jobs):
    await jobs.get()


async def fan_out():
    await asyncio.gather(stream(), stream())


async def passing():
    await asyncio.sleep(0.001)


async def main():
    count, lock = int(sys.argv[1]), asyncio.Lock()
    await lock.acquire()
    waiting = [forgotten() for _ in range(count)]
    for _ in range(count // 4):
        waiting += [contend(lock), worker(asyncio.Queue()), fan_out()]
    tasks = [asyncio.create_task(each) for each in waiting]
    await asyncio.sleep(0.1)
    print("ready", flush=True)
    while tasks:
        await asyncio.gather(*(passing() for _ in range(8)))


asyncio.run(main())
