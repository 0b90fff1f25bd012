"""The system under test, the same for every tool."""

WORDS = {"v1": ("refund",), "v2": ("refund", "money")}


def classify(inputs, version):
    found = any(word in inputs["question"] for word in WORDS[version])
    return {"label": "refund" if found else "other"}
