"""Limits that were set on the command line."""

from masklight import Limits


class FlagLimits(Limits):
    def setting(self, limit: str) -> str:
        return f"--max-{limit}"
