"""Flask and PostgreSQL. As in each of these services, an incident lasts while a file of its name exists."""
import json
import os
import threading
import time

import psycopg2
from flask import Flask
from werkzeug.serving import run_simple

app = Flask("orders")


def connect():
    connection = psycopg2.connect(host=os.environ["DATABASE"], user="postgres")
    connection.autocommit = True
    return connection.cursor()


database = connect()
database.execute("create table items as select n as id, n % 50 as cart, n as price from generate_series(1, 2000) n")
database.execute("create table stock as select 1 as id, 0 as reserved")


def order_total():
    if not os.path.exists("n-plus-one"):
        database.execute("select sum(price) from items where cart = 7")
        return database.fetchone()[0]
    total = 0
    for item in range(1, 120):
        database.execute("select sum(price) from items where id::text like %s", [f"%{item}"])
        total += database.fetchone()[0]
    return total


def reserve_stock():
    database.execute("update stock set reserved = reserved + 1")


def render_invoice(total):
    lines = 40000 if os.path.exists("large-invoices") else 200
    return len(json.dumps([f"{line}: {total * line:.2f}" for line in range(lines)]))


def count_stock():
    own = connect()
    while True:
        if os.path.exists("row-lock"):
            own.execute("begin; update stock set reserved = 0; select pg_sleep(1.5); commit")
        else:
            time.sleep(0.1)


@app.route("/")
def order():
    reserve_stock()
    return str(render_invoice(order_total()))


threading.Thread(target=count_stock, daemon=True).start()
run_simple("127.0.0.1", int(os.environ["PORT_orders"]), app)
