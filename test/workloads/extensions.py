"""Two threads that spend their time in three C extensions, without the GIL, until it is killed."""
import hashlib
import lzma
import os
import threading
import time
import zlib

DATA = os.urandom(1 << 19).hex().encode()


def deflates():
    zlib.compress(DATA)


def digests():
    hashlib.pbkdf2_hmac("sha256", DATA[:64], DATA[:16], 30000)


def squeezes():
    lzma.compress(DATA[:100000], preset=1)


def serve(*jobs):
    while True:
        for job in jobs:
            job()


for jobs in ((deflates, digests), (digests, squeezes)):
    threading.Thread(target=serve, args=jobs, daemon=True).start()
print("ready", flush=True)
time.sleep(3600)
