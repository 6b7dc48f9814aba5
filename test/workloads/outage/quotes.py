"""aiohttp, with a call to another service in each request."""
import os

from aiohttp import ClientSession, web


async def fetch_price(session):
    path = "slow" if os.path.exists("slow-await") else "fast"
    async with session.get(f"http://127.0.0.1:{os.environ['PORT_outside']}/{path}") as answer:
        return await answer.text()


def apply_discounts(price):
    best = 0
    for rule in range(900000 if os.path.exists("many-discounts") else 3000):
        best = max(best, rule * len(price) % 97)
    return best


async def make_app():
    session = ClientSession()

    async def quote(_):
        return web.Response(text=str(apply_discounts(await fetch_price(session))))

    app = web.Application()
    app.router.add_get("/", quote)
    return app


web.run_app(make_app(), host="127.0.0.1", port=int(os.environ["PORT_quotes"]), print=None)
