"""One model on a server, with the same calls as a model that the library has loaded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from masklight_api import Comparison, Explainer, Explanation, MasklightError, ModelInfo, Prediction
from masklight_api.options import Image, MethodSpec, Target
from masklight_client import calls
from masklight_client.calls import Call
from masklight_client.errors import InvalidArgument, ModelNotLoaded, NotFound


class ServedModel(Explainer):
    """`Client.model` makes one."""

    def __init__(self, name: str, results_of: Callable[[Call[Any]], Iterator[Any]]) -> None:
        self.name = name
        self._results_of = results_of

    def info(self) -> ModelInfo:
        served: dict[str, ModelInfo] = {info.name: info for info in self._answer(calls.list_models(None))}
        if self.name not in served:
            raise NotFound(f"model: there is no {self.name!r:.80}; choose among {', '.join(served) or 'none yet'}")
        if served[self.name].error:
            raise ModelNotLoaded(f"model: {self.name} didn't load: {served[self.name].error}")
        return served[self.name]

    def _answer(self, call: Call[Any]) -> Any:
        *_, last = self._results_of(call)
        return last

    def _invalid(self, message: str) -> MasklightError:
        return InvalidArgument(message)

    def _predict(self, image: Image, options: dict[str, Any]) -> Prediction:
        prediction: Prediction = self._answer(calls.predict(self.name, image, options))
        return prediction

    def _predict_batch(self, images: list[Image], options: dict[str, Any]) -> list[Prediction | MasklightError]:
        return [result for call in calls.predict_many(self.name, images, options) for result in self._answer(call)]

    def _explain(
        self, image: Image, targets: list[Target], options: dict[str, Any], *, previews: bool
    ) -> Iterator[list[Explanation]]:
        call = calls.explain(self.name, image, None, targets or None, options)
        for result in self._results_of(replace(call, previews=previews)):
            yield result if targets else [result]

    def _compare(
        self,
        image: Image,
        maps: Mapping[str, Image],
        methods: Sequence[MethodSpec],
        target: Target | None,
        options: dict[str, Any],
    ) -> Comparison:
        comparison: Comparison = self._answer(calls.compare(self.name, image, maps, methods, target, options))
        return comparison
