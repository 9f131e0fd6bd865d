"""The outcome of testing one of the method's laws on a model."""

from padtone_engine.core.frozen import Frozen


class Verdict(Frozen):
    law: str
    passed: bool
    measured: str

    def __str__(self) -> str:
        return f"{'pass' if self.passed else 'FAIL'}  {self.law} ({self.measured})"
