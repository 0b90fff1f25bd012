"""The agent's two tools, over a made-up order book."""

import csv
from pathlib import Path


class Shop:
    def __init__(self) -> None:
        with (Path(__file__).parent / "orders.csv").open() as file:
            self.orders = {row["order"]: row for row in csv.DictReader(file)}
        self.refunded: list[str] = []

    def check_order(self, order: str) -> dict:
        """Look up an order's item, its status and the days since it was delivered."""
        return self.orders.get(order, {"status": "unknown"})

    def refund(self, order: str) -> str:
        """Pay an order's full price back. This cannot be undone."""
        self.refunded.append(order)
        return f"Refunded {order}."
