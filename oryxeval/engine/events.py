"""What the engine reports while it works. It prints nothing itself: a listener may."""

from typing import TYPE_CHECKING

from oryxstore.errors import IncompleteError

if TYPE_CHECKING:
    from oryxeval.engine.bill import Bill
    from oryxeval.engine.progress import Progress
    from oryxeval.requests.claims import Spent


class Listener:
    """Ignores every event. `render/console.py` has the one that prints them."""

    def noted(self, *lines: str) -> None:
        """Something happened that the user should know. The lines are plain, unescaped text."""

    def billed(self, bill: "Bill") -> None:
        """A sweep is planned, and has paid for nothing yet."""

    def agrees(self, question: str, must_ask: bool) -> bool:
        """Whether to go on and pay. With no one to ask, yes, unless it `must_ask`."""
        return not must_ask

    def advanced(self, progress: "Progress") -> None:
        """A call has been made and scored."""

    def stopped(self, progress: "Progress") -> None:
        """No more calls will be made."""

    def paid(self, spent: "Spent") -> None:
        """A sweep has ended, well or not, at this cost."""


_listener = Listener()


def listen(new: Listener) -> None:
    """Send every event of this process to `new`."""
    global _listener
    _listener = new


def listener() -> Listener:
    return _listener


def tell(*lines: str) -> None:
    _listener.noted(*lines)


def agree(question: str, confirm: bool | None) -> None:
    """Raise unless the user says yes. With `confirm` None, only a user at a terminal is asked."""
    if confirm is not False and not _listener.agrees(question, must_ask=bool(confirm)):
        raise IncompleteError("Not confirmed, so no call was made.")
