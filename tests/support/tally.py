from oryxeval.identity import Keyed


class Tally(list, Keyed):
    """A list that a function under test may read without it counting in the function's key."""

    def key_data(self, as_argument):
        return None
