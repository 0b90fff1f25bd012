"""A model's yes or no on one rubric, asked through pydantic-evals' judge."""

import os
from copy import copy
from dataclasses import InitVar, dataclass
from typing import Any, ClassVar

from oryxeval.evaluators.criteria import ABSENT, Criterion, FieldCriterion, pick, read_setting


@dataclass(kw_only=True, eq=False)
class RubricJudge(FieldCriterion):
    """`model` decides whether the output meets the rubric, and gives its reason.

    Args:
        model: A pydantic-ai model or its name. `provider="openai"` puts that before the name.
        rubric: The rubric's text (`rubric_text` is the same), or else give `rubric_file`.
        include_input: Show the judge the case's input.
        include_expected: Show it the expected value, as `expected_field` also does.
    """

    is_judge: ClassVar[bool] = True
    is_instant: ClassVar[bool] = False

    model: InitVar[Any]
    provider: InitVar[str | None] = None
    rubric: InitVar[str | None] = None
    rubric_text: InitVar[str | None] = None
    rubric_file: InitVar[str | os.PathLike[str] | None] = None
    model_settings: InitVar[Any] = None
    include_input: InitVar[bool] = True
    include_expected: bool = False
    expected_field: str | None = None

    def __post_init__(
        self,
        model: Any,
        provider: str | None,
        rubric: str | None,
        rubric_text: str | None,
        rubric_file: str | os.PathLike[str] | None,
        model_settings: Any,
        include_input: bool,
    ) -> None:
        super().__post_init__()
        model, text = judge_settings(self, model, provider, rubric_file, rubric, rubric_text)
        self.include_expected = self.include_expected or self.expected_field is not None

        from pydantic_evals.evaluators import LLMJudge

        self.judge = LLMJudge(
            rubric=text,
            model=model,
            include_input=include_input,
            include_expected_output=self.include_expected,
            model_settings=model_settings,
            assertion={"evaluation_name": self.criterion, "include_reason": True},
        )

    async def __call__(self, ctx: Any) -> Any:
        shown = copy(ctx)
        if self.include_expected:
            shown.expected_output = self.expected_of(ctx, self.expected_field)
            if shown.expected_output is ABSENT:
                return {}
        shown.output = pick(ctx.output, self.field)
        return self.lacking() if shown.output is ABSENT else await self.judge.evaluate(shown)


def judge_settings(
    judge: Criterion,
    model: Any,
    provider: str | None,
    rubric_file: str | os.PathLike[str] | None,
    *rubrics: str | None,
) -> tuple[Any, str]:
    """A judge's model and the text of its rubric, checked."""
    given = [form for form in (rubric_file, *rubrics) if form is not None]
    judge.require(len(given) == 1, "give either rubric='...' or rubric_file='path'")
    # pydantic-evals' default judge is a hidden setting, which no key could follow.
    judge.require(model, "name the judge, as in model='provider:model'")
    judge.require(not provider or isinstance(model, str), "provider= goes with a model's name")
    try:
        text = read_setting(rubric_file) if rubric_file else given[0]
    except (OSError, ValueError) as error:
        raise judge.refusal(f"cannot read the rubric: {error}") from None
    judge.require(isinstance(text, str) and text.strip(), "the rubric must be some text")
    return f"{provider}:{model}" if provider else model, str(text)
