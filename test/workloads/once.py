"""Calls a function on the lines before and after a hot loop, until it is killed."""
import random


def total(rounds):
    value = random.randint(1, 9)  # once
    for index in range(rounds):
        value = (value * 31 + index) % 65521
    return value + random.randint(1, 9)  # once


print("ready", flush=True)
while True:
    total(100000)
