"""Spends three times as long on one line as on another, until it is killed."""


def price():
    total = 0
    for i in range(30000): total += i * i  # hot

    mix(  # cool
        10000)


def mix(rounds):
    total = 0
    for i in range(rounds): total += i * i  # innermost


print("ready", flush=True)
while True:
    price()
