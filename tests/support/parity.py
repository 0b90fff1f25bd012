"""A small eval whose right answer is whether a number is odd."""

import oryxeval as ev

ACCURACY = ev.Metric("accuracy", "correct")


def numbers(count):
    return [{"name": f"c{n}", "input": n, "expected": n % 2} for n in range(count)]


def correct(ctx):
    return ctx.output == ctx.expected_output


def sweep(function, count=10, **options):
    defaults = {"cases": numbers(count), "evaluators": [correct], "metric": ACCURACY}
    return ev.sweep(function, **defaults | options)
