"""The system under test, the same for every tool."""

from pydantic import BaseModel

WORDS = {"v1": ("refund",), "v2": ("refund", "money")}


class Ticket(BaseModel):
    question: str


def classify(ticket, version):
    found = any(word in ticket.question for word in WORDS[version])
    return {"label": "refund" if found else "other"}
